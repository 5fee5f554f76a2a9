#pragma once

#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// A copy of `module` with NVPTX's address spaces in place of SPIR's. Private memory is generic
/// there. Constant memory becomes global, since a kernel cannot be given a pointer to CUDA's.
std::unique_ptr<Module> with_nvptx_address_spaces(Module& module);

}  // namespace tideline::compiler
