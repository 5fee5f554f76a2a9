#include "devices/compiler/pipeline/host/workspace.h"

#include <llvm/IR/ReplaceConstant.h>

#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ir/memory.h"
#include "devices/compiler/pipeline/ir/primitives.h"

namespace tideline::compiler {
namespace {

/// CUDA's limit, so that what runs here runs there.
constexpr std::uint64_t kMostPrivateBytes = 512 << 10;
constexpr std::uint64_t kCacheLine = 64;

}  // namespace

Value* address_in(IRBuilderBase& builder, Area area, std::uint64_t offset) {
  return builder.CreateConstInBoundsGEP1_64(
      builder.getInt8Ty(),
      call_primitive(builder, Primitive::kWorkspace, {static_cast<unsigned>(area)}), offset);
}

Workspace::Workspace(Function& kernel, const std::string& name) {
  move_local_variables(kernel);
  move_private_variables(kernel);
  if (private_bytes_ > kMostPrivateBytes) {
    fail(kernel.getParent()->getSourceFileName() + ": error: kernel \"" + name + "\" has " +
         Twine(private_bytes_) + " bytes of private variables, and the limit is " +
         Twine(kMostPrivateBytes));
  }
}

std::uint64_t Workspace::add_array(Type* type, const DataLayout& layout) {
  // The extra line spreads the arrays over the sets of the cache.
  return add_shared(layout.getTypeAllocSize(type) * kMaxHostGroupSize + kCacheLine,
                    layout.getABITypeAlign(type));
}

HostKernel Workspace::describe(std::optional<unsigned> live_items) const {
  return {.local_bytes = local_bytes_,
          .workspace_bytes = private_start() + private_bytes_ * live_items.value_or(0),
          .bytes_per_item = live_items ? 0 : private_bytes_};
}

std::uint64_t Workspace::add_shared(std::uint64_t bytes, Align alignment) {
  const std::uint64_t offset = alignTo(shared_bytes_, std::max(alignment, Align(kCacheLine)));
  shared_bytes_ = offset + bytes;
  return offset;
}

void Workspace::move_local_variables(Function& kernel) {
  for (GlobalVariable& variable : kernel.getParent()->globals()) {
    if (variable.getAddressSpace() != kLocal || !uses_variable(kernel, variable)) continue;
    const std::uint64_t bytes = kernel.getDataLayout().getTypeAllocSize(variable.getValueType());
    local_bytes_ += bytes;
    convertUsersOfConstantsToInstructions({&variable}, &kernel);
    IRBuilder<> builder(&kernel.front().front());
    Value* address =
        address_in(builder, Area::kShared, add_shared(bytes, variable.getAlign().valueOrOne()));
    variable.replaceUsesWithIf(builder.CreateAddrSpaceCast(address, variable.getType()),
                               [&](const Use& use) {
                                 const auto* user = dyn_cast<Instruction>(use.getUser());
                                 return user != nullptr && user->getFunction() == &kernel;
                               });
  }
}

void Workspace::move_private_variables(Function& kernel) {
  for (CallInst* call : all_of_type<CallInst>(kernel)) {
    if (call->isLifetimeStartOrEnd()) call->eraseFromParent();
  }
  const std::vector<AllocaInst*> variables = all_of_type<AllocaInst>(kernel);
  if (variables.empty()) return;
  std::vector<std::uint64_t> offsets;
  Align alignment;
  for (const AllocaInst* variable : variables) {
    const std::optional<TypeSize> bytes = variable->getAllocationSize(kernel.getDataLayout());
    if (!bytes) fail_at(*variable, "the size of a private variable must be a constant");
    offsets.push_back(alignTo(private_bytes_, variable->getAlign()));
    private_bytes_ = SaturatingAdd(offsets.back(), bytes->getFixedValue());
    alignment = std::max(alignment, variable->getAlign());
  }
  private_bytes_ = alignTo(private_bytes_, alignment);

  IRBuilder<> builder(&kernel.front().front());
  Value* index = call_primitive(builder, Primitive::kItemIndex);
  Value* block = builder.CreateInBoundsGEP(ArrayType::get(builder.getInt8Ty(), private_bytes_),
                                           address_in(builder, Area::kPrivate), index);
  for (const auto& [variable, offset] : zip(variables, offsets))
    variable->replaceAllUsesWith(
        builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), block, offset));
  for (AllocaInst* variable : variables) variable->eraseFromParent();
}

}  // namespace tideline::compiler
