#pragma once

#include "devices/compiler/pipeline/spirv/emitter.h"

namespace tideline::compiler {

/// Writes a load, a store, an atomic operation or a fence.
Scalars write_memory_access(Emitter& emitter, const Instruction& instruction);

/// A barrier that orders local and global memory.
void write_barrier(Emitter& emitter, spv::Scope scope);

}  // namespace tideline::compiler
