#include "devices/compiler/pipeline/simd/widener.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>

#include "devices/compiler/pipeline/ir/primitives.h"
#include "devices/compiler/pipeline/simd/host_maths.h"
#include "devices/compiler/pipeline/simd/wide_access.h"

namespace tideline::compiler {
namespace {

bool is_hint(const Instruction& instruction) {
  return isa<AssumeInst, NoAliasScopeDeclInst>(instruction);
}

bool has_wide_call(const CallInst& call, const Divergence& divergence) {
  if (const std::optional<External> external = external_of(*call.getCalledFunction()))
    return has_vector_form(*external);
  const Intrinsic::ID id = call.getIntrinsicID();
  return isTriviallyVectorizable(id) && none_of(call.args(), [&](const Use& operand) {
           return divergence.is_divergent(operand) &&
                  isVectorIntrinsicWithScalarOpAtArg(id, operand.getOperandNo(), nullptr);
         });
}

}  // namespace

bool Widener::goes_lane_by_lane(const Instruction& instruction, const Divergence& divergence) {
  if (primitive_of(&instruction) || is_hint(instruction) ||
      isa<PHINode, BranchInst, ExtractValueInst, InsertValueInst, BitCastInst>(instruction)) {
    return false;
  }
  if (isa<LoadInst, StoreInst>(instruction)) return !WideAccess::is_possible(instruction);
  if (isa<ExtractElementInst, InsertElementInst>(instruction))
    return !isa<ConstantInt>(instruction.getOperand(instruction.getNumOperands() - 1));
  const bool has_vector = instruction.getType()->isVectorTy() ||
                          any_of(instruction.operands(), [](const Value* operand) {
                            return parts_of(operand->getType()) != 0;
                          });
  if (has_vector) return true;
  if (const auto* call = dyn_cast<CallInst>(&instruction)) return !has_wide_call(*call, divergence);
  return !isa<UnaryOperator, BinaryOperator, CastInst, CmpInst, SelectInst, FreezeInst,
              GetElementPtrInst>(instruction);
}

bool Widener::has_scalar(const Value* value) const {
  const std::optional<Stride> stride = strides_.of(value);
  return stride && stride->is_sure;
}

Value* Widener::scalar(Value* value) const {
  return isa<Constant>(value) ? value : scalars_.at(value);
}

Value* Widener::wide(Value* value) {
  return divergence_.is_divergent(value) ? wides_.at(value) : builder_.broadcast(scalar(value));
}

void Widener::build(Instruction& instruction, Value* mask) {
  if (is_hint(instruction)) return;
  if (!divergence_.is_divergent(&instruction))
    return define_scalar(&instruction,
                         copy_with(instruction, [&](Value* one) { return scalar(one); }));
  if (has_scalar(&instruction)) define_scalar(&instruction, build_first_lane(instruction));
  if (!goes_lane_by_lane(instruction, divergence_))
    return define_wide(&instruction, build_wide(instruction, mask));
  define_wide(&instruction, builder_.for_each_lane(mask, instruction.getType(), [&](Value* lane) {
    return copy_with(instruction, [&](Value* one) {
      return divergence_.is_divergent(one) ? builder_.read_lane(wide(one), one->getType(), lane)
                                           : scalar(one);
    });
  }));
}

Instruction* Widener::copy_with(Instruction& instruction, function_ref<Value*(Value*)> operand) {
  Instruction* copy = instruction.clone();
  for (Use& use : copy->operands()) use = operand(use);
  // What the metadata says of one work-item need not hold between work-items.
  copy->dropUnknownNonDebugMetadata();
  return builder_.Insert(copy);
}

/// Lane 0 may be inactive, so that its arithmetic may overflow.
Value* Widener::build_first_lane(Instruction& instruction) {
  if (isa<SExtInst, ZExtInst>(instruction)) {
    const bool is_signed = isa<SExtInst>(instruction) || instruction.hasNonNeg();
    return builder_.CreateTrunc(extend_first_lane(instruction.getOperand(0), is_signed),
                                instruction.getType());
  }
  if (instruction.getOpcode() == Instruction::Or)
    return builder_.CreateAdd(scalar(instruction.getOperand(0)), scalar(instruction.getOperand(1)));
  Instruction* copy = copy_with(instruction, [&](Value* one) { return scalar(one); });
  copy->dropPoisonGeneratingFlags();
  return copy;
}

/// Repeats in 64 bits the arithmetic of a value that `Strides::extends_linearly`.
Value* Widener::extend_first_lane(Value* value, bool is_signed) {
  if (!divergence_.is_divergent(value) || primitive_of(value))
    return builder_.CreateIntCast(scalar(value), builder_.getInt64Ty(), is_signed);
  if (auto* cut = dyn_cast<TruncInst>(value)) return scalar(cut->getOperand(0));
  auto* operation = cast<BinaryOperator>(value);
  const Instruction::BinaryOps opcode = operation->getOpcode();
  Value* left = extend_first_lane(operation->getOperand(0), is_signed);
  return builder_.CreateBinOp(opcode == Instruction::Or ? Instruction::Add : opcode, left,
                              extend_first_lane(operation->getOperand(1), is_signed));
}

Value* Widener::build_wide(Instruction& instruction, Value* mask) {
  if (primitive_of(&instruction))
    return builder_.CreateAdd(builder_.broadcast(scalar(&instruction)),
                              builder_.ramp(instruction.getType(), 1));
  if (isa<LoadInst, StoreInst>(instruction)) return build_access(instruction, mask);
  if (instruction.isIntDivRem()) return build_division(cast<BinaryOperator>(instruction), mask);
  if (auto* cast = dyn_cast<BitCastInst>(&instruction)) return build_reinterpretation(*cast);
  if (auto* call = dyn_cast<CallInst>(&instruction)) return build_call(*call);
  if (isa<ExtractElementInst, InsertElementInst>(instruction)) {
    const auto index = static_cast<unsigned>(
        cast<ConstantInt>(instruction.getOperand(instruction.getNumOperands() - 1))
            ->getZExtValue());
    Value* whole = wide(instruction.getOperand(0));
    return isa<ExtractElementInst>(instruction)
               ? builder_.CreateExtractValue(whole, index)
               : builder_.CreateInsertValue(whole, wide(instruction.getOperand(1)), index);
  }
  // An address may mix scalars and vectors, and must have scalars for the members of structs.
  const bool is_address = isa<GetElementPtrInst>(instruction);
  Instruction* copy = copy_with(instruction, [&](Value* one) {
    return is_address && !divergence_.is_divergent(one) ? scalar(one) : wide(one);
  });
  copy->mutateType(builder_.widen(instruction.getType()));
  return copy;
}

Value* Widener::build_access(Instruction& access, Value* mask) {
  Value* address = getLoadStorePointerOperand(&access);
  auto* store = dyn_cast<StoreInst>(&access);
  if (store != nullptr && !divergence_.is_divergent(address)) {
    // The last work-item's value stays.
    Value* bits = builder_.CreateZExt(builder_.bits_of(mask), builder_.getInt32Ty());
    Value* last = builder_.CreateXor(
        builder_.CreateBinaryIntrinsic(Intrinsic::ctlz, bits, builder_.getTrue()), 31);
    return copy_with(access, [&](Value* one) {
      return one == address ? scalar(one) : builder_.read_lane(wide(one), one->getType(), last);
    });
  }
  WideAccess memory(builder_, access, strides_.of(address), wide(address),
                    has_scalar(address) ? scalar(address) : nullptr, mask);
  if (store == nullptr) return memory.load();
  memory.store(wide(store->getValueOperand()));
  return nullptr;
}

Value* Widener::build_division(BinaryOperator& division, Value* mask) {
  const Instruction::BinaryOps opcode = division.getOpcode();
  Value* dividend = wide(division.getOperand(0));
  Value* divisor = wide(division.getOperand(1));
  Type* type = divisor->getType();
  if (const auto* constant = dyn_cast<ConstantInt>(division.getOperand(1));
      constant != nullptr && !constant->isMinusOne()) {
    return builder_.CreateBinOp(opcode, dividend, divisor);
  }
  divisor = builder_.CreateSelect(mask, divisor, ConstantInt::get(type, 1));
  if (type->getScalarSizeInBits() > 32) return builder_.CreateBinOp(opcode, dividend, divisor);

  // The processor divides no vectors of integers, but doubles give these quotients exactly.
  Type* real = builder_.widen(builder_.getDoubleTy());
  const bool is_signed = opcode == Instruction::SDiv || opcode == Instruction::SRem;
  const auto to_real = is_signed ? Instruction::SIToFP : Instruction::UIToFP;
  Value* numerator = builder_.CreateCast(to_real, dividend, real);
  Value* ratio = builder_.CreateFDiv(numerator, builder_.CreateCast(to_real, divisor, real));
  Value* quotient =
      builder_.CreateCast(is_signed ? Instruction::FPToSI : Instruction::FPToUI, ratio, type);
  if (opcode == Instruction::SDiv || opcode == Instruction::UDiv) return quotient;
  return builder_.CreateSub(dividend, builder_.CreateMul(quotient, divisor));
}

/// The lanes' values are laid end to end, as they would lie in memory, and are taken apart anew.
Value* Widener::build_reinterpretation(BitCastInst& cast) {
  const unsigned lanes = builder_.lanes();
  Value* flat = wide(cast.getOperand(0));
  if (const unsigned count = parts_of(cast.getSrcTy()); count != 0) {
    SmallVector<Value*> parts;
    for (unsigned index = 0; index < count; ++index)
      parts.push_back(builder_.CreateExtractValue(flat, index));
    flat = count == 1 ? parts[0]
                      : builder_.CreateShuffleVector(concatenateVectors(builder_, parts),
                                                     createInterleaveMask(lanes, count));
  }
  const unsigned count = parts_of(cast.getDestTy());
  flat = builder_.CreateBitCast(
      flat, FixedVectorType::get(cast.getDestTy()->getScalarType(), lanes * std::max(count, 1u)));
  Value* result = count == 0 ? flat : PoisonValue::get(builder_.widen(cast.getDestTy()));
  for (unsigned index = 0; index < count; ++index) {
    result = builder_.CreateInsertValue(
        result, builder_.CreateShuffleVector(flat, createStrideMask(index, count, lanes)), index);
  }
  return result;
}

Value* Widener::build_call(CallInst& call) {
  const Intrinsic::ID id = call.getIntrinsicID();
  const SmallVector<Value*> operands = map_to_vector(call.args(), [&](const Use& operand) {
    return isVectorIntrinsicWithScalarOpAtArg(id, operand.getOperandNo(), nullptr) ? scalar(operand)
                                                                                   : wide(operand);
  });
  if (const std::optional<External> external = external_of(*call.getCalledFunction()))
    return call_vector_form(builder_, *external, builder_.processor(), operands);
  return builder_.CreateIntrinsic(builder_.widen(call.getType()), id, operands);
}

}  // namespace tideline::compiler
