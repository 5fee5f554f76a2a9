#include "devices/compiler/pipeline/spirv/variables.h"

#include <llvm/Analysis/ConstantFolding.h>

#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/spirv/emitter.h"

namespace tideline::compiler {
namespace {

std::uint64_t word_bytes(Align alignment) { return std::min<std::uint64_t>(alignment.value(), 8); }

std::uint64_t size_of(const GlobalVariable& variable) {
  return variable.getDataLayout().getTypeAllocSize(variable.getValueType());
}

[[noreturn]] void fail_initializer() {
  fail("error: the initial value of a variable has an address that SPIR-V cannot express");
}

}  // namespace

Id storage_type(ModuleBuilder& module, std::uint64_t bytes, Align alignment) {
  const std::uint64_t word = word_bytes(alignment);
  return module.array_type(module.integer_type(static_cast<unsigned>(8 * word)),
                           std::max<std::uint64_t>(divideCeil(bytes, word), 1));
}

Id Variables::id_of(GlobalVariable& variable) {
  if (const auto [known, is_new] = ids_.try_emplace(&variable); !is_new) {
    if (known->second == 0) fail_initializer();  // It points to itself.
    return known->second;
  }
  const Align alignment = variable.getDataLayout().getValueOrABITypeAlignment(
      variable.getAlign(), variable.getValueType());
  const Id type = storage_type(module_, size_of(variable), alignment);
  const Id initializer =
      variable.getAddressSpace() == kLocal || variable.isDeclaration()
          ? 0
          : initializer_of(variable, type, static_cast<unsigned>(8 * word_bytes(alignment)));
  const Id id = module_.variable(storage_of(variable.getAddressSpace()), type, initializer);
  module_.decorate(id, spv::DecorationAlignment, {static_cast<Word>(alignment.value())});
  if (variable.isConstant()) module_.decorate(id, spv::DecorationConstant);
  return ids_[&variable] = id;
}

Id Variables::initializer_of(GlobalVariable& variable, Id type, unsigned word_bits) {
  Type* word = Type::getIntNTy(variable.getContext(), word_bits);
  Words words;
  bool has_address = false;
  for (std::uint64_t offset = 0; offset == 0 || offset < size_of(variable);
       offset += word_bits / 8) {
    Constant* value = ConstantFoldLoadFromConst(variable.getInitializer(), word, APInt(64, offset),
                                                variable.getDataLayout());
    if (value == nullptr) fail_initializer();
    has_address |= isa<ConstantExpr>(value);
    words.push_back(word_of(value));
  }
  return module_.constant(has_address ? spv::OpSpecConstantComposite : spv::OpConstantComposite,
                          type, words);
}

Id Variables::word_of(Constant* word) {
  const unsigned bits = word->getType()->getIntegerBitWidth();
  if (isa<UndefValue>(word)) return module_.integer(bits, 0);
  if (const auto* number = dyn_cast<ConstantInt>(word))
    return module_.integer(bits, number->getZExtValue());
  if (cast<ConstantExpr>(word)->getOpcode() != Instruction::PtrToInt) fail_initializer();
  APInt offset(64, 0);
  // Pointers have 64 bits in every address space.
  auto* target = dyn_cast<GlobalVariable>(word->getOperand(0)->stripAndAccumulateConstantOffsets(
      DataLayout(), offset, /*AllowNonInbounds=*/true));
  if (target == nullptr) fail_initializer();
  const Id type = module_.integer_type(bits);
  const Id start =
      module_.constant(spv::OpSpecConstantOp, type, {spv::OpConvertPtrToU, id_of(*target)});
  if (offset.isZero()) return start;
  return module_.constant(spv::OpSpecConstantOp, type,
                          {spv::OpIAdd, start, module_.integer(bits, offset.getZExtValue())});
}

}  // namespace tideline::compiler
