#pragma once

#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

bool is_printf(const Value* value);

/// Rewrites each `printf` as one that C's takes too: a vector becomes its elements, and each
/// argument gets the type that its conversion names. With `keeps_floats`, none becomes a double.
void simplify_printf(Function& function, bool keeps_floats);

}  // namespace tideline::compiler
