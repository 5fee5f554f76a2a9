#pragma once

#include "devices/compiler/pipeline/spirv/emitter.h"

namespace tideline::compiler {

/// Writes a call of an intrinsic, an external function, `printf`, or a primitive of blocks and
/// threads.
Scalars write_call(Emitter& emitter, const CallInst& call);

}  // namespace tideline::compiler
