#include "devices/compiler/pipeline/ptx/address_spaces.h"

#include <llvm/IR/Intrinsics.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace tideline::compiler {
namespace {

unsigned nvptx_space(unsigned space) {
  return space == kGeneric ? kPrivate : space == kConstant ? kGlobal : space;
}

class SpaceRemapper final : public ValueMapTypeRemapper {
 public:
  Type* remapType(Type* type) override {
    if (type->isPointerTy())
      return PointerType::get(type->getContext(), nvptx_space(type->getPointerAddressSpace()));
    const SmallVector<Type*> parts =
        map_to_vector(type->subtypes(), [&](Type* part) { return remapType(part); });
    if (equal(parts, type->subtypes())) return type;
    if (auto* record = dyn_cast<StructType>(type))
      return StructType::get(type->getContext(), parts, record->isPacked());
    if (auto* function = dyn_cast<FunctionType>(type))
      return FunctionType::get(parts[0], ArrayRef(parts).drop_front(), function->isVarArg());
    return type->isArrayTy() ? ArrayType::get(parts[0], type->getArrayNumElements())
                             : type->getWithNewType(parts[0]);
  }
};

/// Casts between what were two spaces are now invalid, and intrinsics are named after their types.
void repair(Module& module) {
  for (Function& function : make_early_inc_range(module)) {
    for (AddrSpaceCastInst* cast : all_of_type<AddrSpaceCastInst>(function)) {
      if (cast->getSrcTy() == cast->getDestTy()) replace(cast, cast->getOperand(0));
    }
    if (const std::optional<Function*> renamed = Intrinsic::remangleIntrinsicFunction(&function)) {
      function.replaceAllUsesWith(*renamed);
      function.eraseFromParent();
    }
  }
}

}  // namespace

std::unique_ptr<Module> with_nvptx_address_spaces(Module& module) {
  auto result = std::make_unique<Module>(module.getSourceFileName(), module.getContext());
  result->setDataLayout(module.getDataLayout());
  SpaceRemapper remapper;
  ValueToValueMapTy copies;
  for (GlobalVariable& variable : module.globals()) {
    if (variable.hasAppendingLinkage()) continue;
    auto* copy = new GlobalVariable(*result, remapper.remapType(variable.getValueType()),
                                    variable.isConstant(), variable.getLinkage(), nullptr,
                                    "variable", nullptr, GlobalValue::NotThreadLocal,
                                    nvptx_space(variable.getAddressSpace()));
    copy->setAlignment(variable.getAlign());
    copies[&variable] = copy;
  }
  for (Function& function : module) {
    Function* copy =
        Function::Create(cast<FunctionType>(remapper.remapType(function.getFunctionType())),
                         function.getLinkage(), function.getName(), *result);
    copy->setAttributes(function.getAttributes());
    copies[&function] = copy;
    for (auto [argument, new_argument] : zip(function.args(), copy->args()))
      copies[&argument] = &new_argument;
  }

  for (GlobalVariable& variable : module.globals()) {
    if (variable.hasAppendingLinkage() || variable.isDeclaration()) continue;
    cast<GlobalVariable>(copies[&variable])
        ->setInitializer(MapValue(variable.getInitializer(), copies, RF_None, &remapper));
  }
  for (Function& function : module) {
    if (function.isDeclaration()) continue;
    SmallVector<ReturnInst*> returns;
    CloneFunctionInto(cast<Function>(copies[&function]), &function, copies,
                      CloneFunctionChangeType::ClonedModule, returns, "", nullptr, &remapper);
  }
  repair(*result);
  return result;
}

}  // namespace tideline::compiler
