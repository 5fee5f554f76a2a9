#pragma once

#include "devices/compiler/format/host_code.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// Makes a function that does what `function` does for several work-items at once, which are
/// neighbours along x. It takes the same arguments and then a mask of the active lanes, of which
/// there must be one. Its ids are those of lane 0, and the lower halves of its lanes' global ids
/// must not straddle a multiple of 2^31.
///
/// Returns null if that would be slower, or could hang where one work-item after another does not.
Function* vectorize(Function& function, Processor processor);

}  // namespace tideline::compiler
