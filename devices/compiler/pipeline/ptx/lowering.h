#pragma once

#include <memory>
#include <string>

#include "devices/compiler/pipeline/ir/program.h"

/// What ordinary and resident kernels have in common on their way to PTX.
namespace tideline::compiler {

/// Lowers dynamic local memory, `printf`, atomics and maths in a module that has NVPTX's address
/// spaces and no other primitives. Then optimises it, and gives PTX that the oldest driver of CUDA
/// 12 takes, for devices of `architecture` and later.
std::string generate_ptx(Module& module, unsigned architecture);

}  // namespace tideline::compiler
