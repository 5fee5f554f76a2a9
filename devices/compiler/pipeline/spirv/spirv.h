#pragma once

#include <cstdint>
#include <string>

#include "devices/compiler/pipeline/ir/program.h"

/// Writes SPIR-V from a small set of plain instructions, and leaves the optimising to the driver.
/// LLVM 22's own target crashes on some kernels, and writes invalid modules for others.
namespace tideline::compiler {

/// `float_atomics` has the `FloatAtomics` that need no loop. Without `has_doubles`, the module
/// leaves out the kernels that need them.
std::string compile_to_spirv(Program& program, std::uint8_t float_atomics, bool has_doubles);

}  // namespace tideline::compiler
