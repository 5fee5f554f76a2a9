#include "devices/compiler/pipeline/ir/memory.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

namespace tideline::compiler {

std::vector<MemoryOperation> memory_operations(Function& function) {
  std::vector<MemoryOperation> operations;
  for (Instruction& instruction : instructions(function)) {
    const auto add = [&](Value* pointer, Type* type, bool is_write) {
      const std::uint64_t bytes = function.getDataLayout().getTypeStoreSize(type);
      Value* size = ConstantInt::get(Type::getInt64Ty(function.getContext()), bytes);
      operations.push_back({&instruction, pointer, size, is_write});
    };
    if (auto* load = dyn_cast<LoadInst>(&instruction)) {
      add(load->getPointerOperand(), load->getType(), false);
    } else if (auto* store = dyn_cast<StoreInst>(&instruction)) {
      add(store->getPointerOperand(), store->getValueOperand()->getType(), true);
    } else if (isa<AtomicRMWInst, AtomicCmpXchgInst>(instruction)) {
      for (const bool is_write : {true, false})
        add(instruction.getOperand(0), instruction.getOperand(1)->getType(), is_write);
    } else if (auto* block = dyn_cast<MemIntrinsic>(&instruction)) {
      if (auto* copy = dyn_cast<MemTransferInst>(block))
        operations.push_back({copy, copy->getRawSource(), copy->getLength(), false});
      operations.push_back({block, block->getRawDest(), block->getLength(), true});
    }
  }
  return operations;
}

SmallVector<const Value*, 2> origins_of(const Value* pointer) {
  SmallVector<const Value*, 2> origins;
  getUnderlyingObjects(pointer, origins, nullptr, /*MaxLookup=*/0);
  return origins;
}

bool uses_variable(const Function& function, const Constant& variable) {
  return any_of(variable.users(), [&](const User* user) {
    if (const auto* instruction = dyn_cast<Instruction>(user))
      return instruction->getFunction() == &function;
    return isa<ConstantExpr>(user) && uses_variable(function, *cast<Constant>(user));
  });
}

}  // namespace tideline::compiler
