#pragma once

#include <string>

#include "devices/compiler/format/host_code.h"
#include "devices/compiler/pipeline/ir/primitives.h"

/// The host's maths library is SLEEF, whose scalar and vector forms give the same bits. The few
/// functions that it computes for only a part of their domain come from the C library.
namespace tideline::compiler {

/// How many work-items run as one vector: as many floats as a register has. 1 if none do.
unsigned lanes_of(Processor processor);

bool has_vector_form(const External& function);

/// Gives each external function of `module` the symbol of its scalar form. It also tells LLVM of a
/// vector form, so that a loop within one work-item can become a vector loop.
void bind_host_maths(Module& module, Processor processor);

/// Calls the vector form, on operands of `lanes_of(processor)` elements.
Value* call_vector_form(IRBuilderBase& builder, const External& function, Processor processor,
                        ArrayRef<Value*> operands);

}  // namespace tideline::compiler
