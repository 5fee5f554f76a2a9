#include "devices/compiler/pipeline/ir/arguments.h"

#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"

namespace tideline::compiler {
namespace {

/// Every target aligns the packed arguments to this.
constexpr std::uint64_t kBlockAlignment = 16;

Value* load_packed(IRBuilderBase& builder, Type* type, Value* block, std::uint32_t offset) {
  return builder.CreateAlignedLoad(
      type, builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), block, offset),
      commonAlignment(Align(kBlockAlignment), offset));
}

ImplicitArgument::Kind kind_of(const CallInst* call) {
  return static_cast<ImplicitArgument::Kind>(operand_of(call, 0));
}

std::size_t position_of(const KernelDescription& kernel, ImplicitArgument::Kind kind,
                        unsigned index) {
  const auto matches = [&](const ImplicitArgument& one) {
    return one.kind == kind && one.index == index;
  };
  return find_if(kernel.implicit, matches) - kernel.implicit.begin();
}

}  // namespace

SmallVector<Value*> load_arguments(IRBuilderBase& builder, const Kernel& kernel, Value* block) {
  SmallVector<Value*> values;
  for (const auto [argument, parameter] :
       zip(kernel.function->args(), kernel.description.parameters)) {
    Type* type = argument.getType();
    if (parameter.kind == ParameterDescription::Kind::kLocal) {
      Value* offset = load_packed(builder, builder.getInt32Ty(), block, parameter.offset);
      values.push_back(
          builder.CreateInBoundsPtrAdd(call_primitive(builder, Primitive::kLocalMemory),
                                       builder.CreateZExt(offset, builder.getInt64Ty())));
    } else if (parameter.kind == ParameterDescription::Kind::kValue && type->isPointerTy()) {
      values.push_back(
          builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), block, parameter.offset));
    } else {
      values.push_back(load_packed(builder, type, block, parameter.offset));
    }
  }
  return values;
}

void subtract_origins(const Kernel& kernel) {
  IRBuilder<> builder(&*kernel.function->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (auto [argument, parameter] : zip(kernel.function->args(), kernel.description.parameters)) {
    if (parameter.kind != ParameterDescription::Kind::kPointer || argument.use_empty()) continue;
    Value* origin = call_implicit(builder, ImplicitArgument::Kind::kOrigin, argument.getArgNo());
    Value* start = builder.CreatePtrAdd(&argument, builder.CreateNeg(origin));
    argument.replaceUsesWithIf(start, [&](const Use& use) { return use.getUser() != start; });
  }
}

std::size_t implicit_index(const CallInst* call, const KernelDescription& kernel) {
  return position_of(kernel, kind_of(call), operand_of(call, 1));
}

void add_implicit(KernelDescription& kernel, ImplicitArgument::Kind kind, unsigned index) {
  if (position_of(kernel, kind, index) != kernel.implicit.size()) return;
  const auto offset = static_cast<std::uint32_t>(alignTo(kernel.argument_bytes, 8));
  kernel.implicit.push_back({kind, index, offset});
  kernel.argument_bytes = offset + 8;
}

void lay_out_implicit(Function& function, KernelDescription& kernel) {
  run_passes(function, "dce");
  for (const CallInst* call : calls_of(function, Primitive::kImplicit))
    add_implicit(kernel, kind_of(call), operand_of(call, 1));
}

void load_implicit(Function& function, KernelDescription& kernel, Value* block) {
  lay_out_implicit(function, kernel);
  IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  SmallVector<Value*> values;
  for (const ImplicitArgument& argument : kernel.implicit)
    values.push_back(load_packed(builder, builder.getInt64Ty(), block, argument.offset));
  lower_primitive(function, Primitive::kImplicit, [&](IRBuilderBase&, CallInst* call) {
    return values[implicit_index(call, kernel)];
  });
}

}  // namespace tideline::compiler
