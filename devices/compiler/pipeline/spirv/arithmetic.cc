#include "devices/compiler/pipeline/spirv/arithmetic.h"

#include <llvm/ADT/MapVector.h>

#include "devices/compiler/pipeline/ir/errors.h"

namespace tideline::compiler {
namespace {

Type* scalar_type(const Value* value) { return value->getType()->getScalarType(); }

spv::Op binary_op(unsigned opcode, bool on_truths) {
  switch (opcode) {
    case Instruction::Add:
      return on_truths ? spv::OpLogicalNotEqual : spv::OpIAdd;
    case Instruction::Sub:
      return on_truths ? spv::OpLogicalNotEqual : spv::OpISub;
    case Instruction::Xor:
      return on_truths ? spv::OpLogicalNotEqual : spv::OpBitwiseXor;
    case Instruction::Mul:
      return on_truths ? spv::OpLogicalAnd : spv::OpIMul;
    case Instruction::And:
      return on_truths ? spv::OpLogicalAnd : spv::OpBitwiseAnd;
    case Instruction::Or:
      return on_truths ? spv::OpLogicalOr : spv::OpBitwiseOr;
    case Instruction::UDiv:
      return spv::OpUDiv;
    case Instruction::SDiv:
      return spv::OpSDiv;
    case Instruction::URem:
      return spv::OpUMod;
    case Instruction::SRem:
      return spv::OpSRem;
    case Instruction::Shl:
      return spv::OpShiftLeftLogical;
    case Instruction::LShr:
      return spv::OpShiftRightLogical;
    case Instruction::AShr:
      return spv::OpShiftRightArithmetic;
    case Instruction::FAdd:
      return spv::OpFAdd;
    case Instruction::FSub:
      return spv::OpFSub;
    case Instruction::FMul:
      return spv::OpFMul;
    case Instruction::FDiv:
      return spv::OpFDiv;
    default:
      return spv::OpFRem;
  }
}

/// By `CmpInst::Predicate`, from `FCMP_OEQ` and from `ICMP_EQ`.
constexpr spv::Op kRealComparisons[] = {spv::OpFOrdEqual,
                                        spv::OpFOrdGreaterThan,
                                        spv::OpFOrdGreaterThanEqual,
                                        spv::OpFOrdLessThan,
                                        spv::OpFOrdLessThanEqual,
                                        spv::OpFOrdNotEqual,
                                        spv::OpOrdered,
                                        spv::OpUnordered,
                                        spv::OpFUnordEqual,
                                        spv::OpFUnordGreaterThan,
                                        spv::OpFUnordGreaterThanEqual,
                                        spv::OpFUnordLessThan,
                                        spv::OpFUnordLessThanEqual,
                                        spv::OpFUnordNotEqual};
constexpr spv::Op kIntegerComparisons[] = {
    spv::OpIEqual,    spv::OpINotEqual,      spv::OpUGreaterThan, spv::OpUGreaterThanEqual,
    spv::OpULessThan, spv::OpULessThanEqual, spv::OpSGreaterThan, spv::OpSGreaterThanEqual,
    spv::OpSLessThan, spv::OpSLessThanEqual};

Id write_binary(Emitter& out, const Instruction& operation, Id a, Id b) {
  Type* type = scalar_type(&operation);
  const unsigned bits = out.bits_of(type);
  const unsigned opcode = operation.getOpcode();
  if (opcode == Instruction::SDiv || opcode == Instruction::SRem || opcode == Instruction::AShr) {
    a = out.with_sign(a, bits);
    b = out.with_sign(b, bits);
  }
  return out.clean(out.emit(binary_op(opcode, bits == 1), out.type_of(type), {a, b}), bits);
}

Id write_comparison(Emitter& out, const CmpInst& comparison, Id a, Id b) {
  const Id truth = out.module().integer_type(1);
  const CmpInst::Predicate predicate = comparison.getPredicate();
  if (predicate == CmpInst::FCMP_FALSE || predicate == CmpInst::FCMP_TRUE)
    return out.module().integer(1, predicate == CmpInst::FCMP_TRUE ? 1 : 0);
  if (comparison.isFPPredicate())
    return out.emit(kRealComparisons[predicate - CmpInst::FCMP_OEQ], truth, {a, b});
  Type* type = scalar_type(comparison.getOperand(0));
  const unsigned bits = out.bits_of(type);
  for (Id* side : {&a, &b})
    *side = out.resize(out.to_bits(*side, type), bits, std::max(bit_ceil(bits), 8u),
                       comparison.isSigned());
  return out.emit(kIntegerComparisons[predicate - CmpInst::ICMP_EQ], truth, {a, b});
}

Id write_cast(Emitter& out, const CastInst& cast, Id value) {
  Type* from = cast.getSrcTy()->getScalarType();
  Type* to = scalar_type(&cast);
  const unsigned bits = out.bits_of(from), to_bits = out.bits_of(to);
  const unsigned opcode = cast.getOpcode();
  switch (opcode) {
    case Instruction::FPTrunc:
    case Instruction::FPExt:
      return out.emit(spv::OpFConvert, out.type_of(to), {value});
    case Instruction::FPToSI:
    case Instruction::FPToUI: {
      const unsigned wide = std::max(bit_ceil(to_bits), 8u);
      const spv::Op op = opcode == Instruction::FPToSI ? spv::OpConvertFToS : spv::OpConvertFToU;
      return out.resize(out.emit(op, out.module().integer_type(wide), {value}), wide, to_bits,
                        false);
    }
    case Instruction::SIToFP:
    case Instruction::UIToFP: {
      const bool is_signed = opcode == Instruction::SIToFP;
      value = out.resize(value, bits, std::max(bit_ceil(bits), 8u), is_signed);
      return out.emit(is_signed ? spv::OpConvertSToF : spv::OpConvertUToF, out.type_of(to),
                      {value});
    }
    case Instruction::AddrSpaceCast:
      return out.emit(to->getPointerAddressSpace() == kGeneric ? spv::OpPtrCastToGeneric
                                                               : spv::OpGenericCastToPtr,
                      out.type_of(to), {value});
    default:
      return out.from_bits(
          out.resize(out.to_bits(value, from), bits, to_bits, opcode == Instruction::SExt), to);
  }
}

/// Each element of the result gathers the bits of the operand's elements that overlap it.
Scalars write_reinterpretation(Emitter& out, const BitCastInst& cast) {
  Type* from = cast.getSrcTy()->getScalarType();
  Type* to = scalar_type(&cast);
  const unsigned bits = out.bits_of(from), to_bits = out.bits_of(to);
  const Scalars parts = out.scalars_of(cast.getOperand(0));
  const auto shift = [&](spv::Op op, Id value, unsigned width, unsigned count) {
    if (count == 0) return value;
    return out.clean(
        out.emit(op, out.module().integer_type(width), {value, out.module().integer(width, count)}),
        width);
  };
  Scalars result;
  for (unsigned start = 0; start < parts.size() * bits; start += to_bits) {
    Id element = 0;
    for (unsigned at = start; at < start + to_bits; at += bits - at % bits) {
      Id piece =
          shift(spv::OpShiftRightLogical, out.to_bits(parts[at / bits], from), bits, at % bits);
      piece = shift(spv::OpShiftLeftLogical, out.resize(piece, bits, to_bits, false), to_bits,
                    at - start);
      element = element == 0 ? piece
                             : out.emit(spv::OpBitwiseOr, out.module().integer_type(to_bits),
                                        {element, piece});
    }
    result.push_back(out.from_bits(element, to));
  }
  return result;
}

Id write_address(Emitter& out, const GetElementPtrInst& address) {
  SmallMapVector<Value*, APInt, 4> scales;
  APInt fixed(64, 0);
  address.collectOffset(out.layout(), 64, scales, fixed);
  ModuleBuilder& module = out.module();
  const Id size = module.integer_type(64);
  Id offset = fixed.isZero() ? 0 : module.integer(64, fixed.getZExtValue());
  for (const auto& [index, scale] : scales) {
    Id term = out.resize(out.scalar_of(index), out.bits_of(index->getType()), 64, true);
    if (!scale.isOne())
      term = out.emit(spv::OpIMul, size, {term, module.integer(64, scale.getZExtValue())});
    offset = offset == 0 ? term : out.emit(spv::OpIAdd, size, {offset, term});
  }
  const Id base = out.scalar_of(address.getPointerOperand());
  if (offset == 0) return base;
  return out.emit(address.isInBounds() ? spv::OpInBoundsPtrAccessChain : spv::OpPtrAccessChain,
                  out.type_of(address.getType()), {base, offset});
}

/// Where the member at `path` starts among the scalars of an aggregate.
std::size_t position_of(Type* type, ArrayRef<unsigned> path, const DataLayout& layout) {
  std::size_t position = 0;
  for (const unsigned index : path) {
    for (unsigned earlier = 0; earlier < index; ++earlier)
      position += leaves_of(ExtractValueInst::getIndexedType(type, earlier), layout).size();
    type = ExtractValueInst::getIndexedType(type, index);
  }
  return position;
}

Scalars write_element_access(Emitter& out, const Instruction& access) {
  Scalars elements = out.scalars_of(access.getOperand(0));
  const Value* index = access.getOperand(access.getNumOperands() - 1);
  const auto* constant = dyn_cast<ConstantInt>(index);
  const auto choose = [&](std::size_t position, Id if_there, Id otherwise) {
    if (constant != nullptr) return constant->equalsInt(position) ? if_there : otherwise;
    const Id is_there = out.emit(
        spv::OpIEqual, out.module().integer_type(1),
        {out.scalar_of(index), out.module().integer(out.bits_of(index->getType()), position)});
    return out.emit(spv::OpSelect, out.type_of(scalar_type(&access)),
                    {is_there, if_there, otherwise});
  };
  if (isa<InsertElementInst>(access)) {
    for (auto [position, element] : enumerate(elements))
      element = choose(position, out.scalar_of(access.getOperand(1)), element);
    return elements;
  }
  Id result = elements[0];
  for (std::size_t position = 1; position < elements.size(); ++position)
    result = choose(position, elements[position], result);
  return {result};
}

}  // namespace

Scalars for_each_element(Emitter& emitter, const Instruction& instruction, unsigned operands,
                         function_ref<Id(ArrayRef<Id>)> write) {
  SmallVector<Scalars> all;
  for (unsigned i = 0; i < operands; ++i)
    all.push_back(emitter.scalars_of(instruction.getOperand(i)));
  Scalars result(leaves_of(instruction.getType(), emitter.layout()).size());
  for (auto [index, element] : enumerate(result))
    element = write(
        map_to_vector(all, [&](const Scalars& one) { return one[one.size() == 1 ? 0 : index]; }));
  return result;
}

Scalars write_arithmetic(Emitter& emitter, const Instruction& instruction) {
  const DataLayout& layout = emitter.layout();
  const auto operand = [&](unsigned index) {
    return emitter.scalars_of(instruction.getOperand(index));
  };
  if (isa<FreezeInst>(instruction)) return operand(0);
  if (const auto* cast = dyn_cast<BitCastInst>(&instruction))
    return write_reinterpretation(emitter, *cast);
  if (const auto* address = dyn_cast<GetElementPtrInst>(&instruction))
    return {write_address(emitter, *address)};
  if (isa<ExtractElementInst, InsertElementInst>(instruction))
    return write_element_access(emitter, instruction);
  if (const auto* shuffle = dyn_cast<ShuffleVectorInst>(&instruction)) {
    Scalars both = operand(0);
    both.append(operand(1));
    return map_to_vector<4>(shuffle->getShuffleMask(),
                            [&](int index) { return both[std::max(index, 0)]; });
  }
  if (const auto* member = dyn_cast<ExtractValueInst>(&instruction)) {
    const Scalars whole = operand(0);
    return Scalars(ArrayRef(whole).slice(
        position_of(member->getOperand(0)->getType(), member->getIndices(), layout),
        leaves_of(member->getType(), layout).size()));
  }
  if (const auto* member = dyn_cast<InsertValueInst>(&instruction)) {
    Scalars whole = operand(0);
    copy(operand(1), whole.begin() + position_of(member->getType(), member->getIndices(), layout));
    return whole;
  }

  const SmallVector<Leaf> leaves = leaves_of(instruction.getType(), layout);
  const Leaf* leaf = leaves.begin();
  return for_each_element(
      emitter, instruction, instruction.getNumOperands(), [&](ArrayRef<Id> values) {
        const Id type = emitter.type_of((leaf++)->type);
        if (isa<SelectInst>(instruction)) return emitter.emit(spv::OpSelect, type, values);
        if (isa<UnaryOperator>(instruction)) return emitter.emit(spv::OpFNegate, type, values);
        if (isa<BinaryOperator>(instruction))
          return write_binary(emitter, instruction, values[0], values[1]);
        if (const auto* comparison = dyn_cast<CmpInst>(&instruction))
          return write_comparison(emitter, *comparison, values[0], values[1]);
        if (const auto* cast = dyn_cast<CastInst>(&instruction))
          return write_cast(emitter, *cast, values[0]);
        fail_at(instruction,
                Twine("SPIR-V has nothing for the instruction ") + instruction.getOpcodeName());
      });
}

}  // namespace tideline::compiler
