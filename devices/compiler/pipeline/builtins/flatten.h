#pragma once

#include "devices/compiler/format/protocol.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// Makes each kernel one function that calls only primitives, external functions, intrinsics and
/// `printf`. It is simplified only so far that its loops and accesses are still those of the
/// source. Fails for what no device can run, such as recursion.
void flatten(Program& program, Target target, bool checks_bounds);

}  // namespace tideline::compiler
