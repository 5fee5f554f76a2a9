#pragma once

#include "devices/compiler/format/protocol.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// Says for each kernel how it depends on its group. It goes by the built-in functions that the
/// source calls, before they are linked, so that the answer is the same for every target.
void describe_group_use(Program& program);

/// Defines each built-in function that the source calls. Any other function stays undefined.
void link_builtins(Module& module, Target target);

}  // namespace tideline::compiler
