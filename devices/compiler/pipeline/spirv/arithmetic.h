#pragma once

#include "devices/compiler/pipeline/spirv/emitter.h"

namespace tideline::compiler {

/// Writes an instruction that only computes a value from its operands, and is not a phi or a call.
Scalars write_arithmetic(Emitter& emitter, const Instruction& instruction);

/// The scalars that `write` gives for each element of the operands, which it gets one by one.
Scalars for_each_element(Emitter& emitter, const Instruction& instruction, unsigned operands,
                         function_ref<Id(ArrayRef<Id>)> write);

}  // namespace tideline::compiler
