#pragma once

#include "devices/compiler/pipeline/spirv/variables.h"

namespace tideline::compiler {

/// Adds a kernel whose entry point has the user's parameters, and then a `ulong` for each implicit
/// argument. Its function must have no switch, no constant expression and no unreachable block.
void write_kernel(const Kernel& kernel, ModuleBuilder& module, Variables& variables);

}  // namespace tideline::compiler
