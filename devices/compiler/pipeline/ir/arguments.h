#pragma once

#include "devices/compiler/pipeline/ir/program.h"

/// A kernel's side of the packed arguments.
namespace tideline::compiler {

/// The values for the arguments of `kernel.function`, from the packed ones at `block`.
SmallVector<Value*> load_arguments(IRBuilderBase& builder, const Kernel& kernel, Value* block);

/// Makes the kernel subtract `ImplicitArgument::Kind::kOrigin` from each pointer parameter.
void subtract_origins(const Kernel& kernel);

/// Does nothing if the kernel has that argument already.
void add_implicit(KernelDescription& kernel, ImplicitArgument::Kind kind, unsigned index);

/// Gives each implicit argument that `function` uses a place among the packed ones. Unused calls
/// go.
void lay_out_implicit(Function& function, KernelDescription& kernel);

/// The position in `kernel.implicit` of what a call of `Primitive::kImplicit` asks for.
std::size_t implicit_index(const CallInst* call, const KernelDescription& kernel);

/// Does `lay_out_implicit`, and loads them from `block` at the start of `function`.
void load_implicit(Function& function, KernelDescription& kernel, Value* block);

}  // namespace tideline::compiler
