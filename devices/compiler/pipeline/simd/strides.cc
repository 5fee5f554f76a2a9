#include "devices/compiler/pipeline/simd/strides.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>

#include "devices/compiler/pipeline/ir/primitives.h"

namespace tideline::compiler {
namespace {

constexpr StringLiteral kSuggestion = "tideline.stride";

bool has_stride(const Type* type) {
  return type->isPointerTy() || (type->isIntegerTy() && type->getIntegerBitWidth() > 1 &&
                                 type->getIntegerBitWidth() <= 64);
}

std::optional<Stride> as_guess(std::optional<Stride> stride) {
  if (stride) stride->is_sure = false;
  return stride;
}

/// `a + b * factor`.
std::optional<Stride> combine(std::optional<Stride> a, std::optional<Stride> b,
                              std::int64_t factor) {
  std::int64_t step = 0;
  if (!a || !b || MulOverflow(b->step, factor, step) || AddOverflow(a->step, step, step))
    return std::nullopt;
  return Stride{step, a->is_sure && b->is_sure};
}

std::optional<std::int64_t> constant_of(const Value* value) {
  const auto* constant = dyn_cast<ConstantInt>(value);
  return constant != nullptr ? constant->getValue().trySExtValue() : std::nullopt;
}

bool is_sum(const Instruction& instruction) {
  const auto* bits = dyn_cast<PossiblyDisjointInst>(&instruction);
  return instruction.getOpcode() == Instruction::Add || (bits != nullptr && bits->isDisjoint());
}

}  // namespace

Strides::Strides(Function& function, const Divergence& divergence) : divergence_(divergence) {
  const LoopInfo loops{DominatorTree(function)};
  const ReversePostOrderTraversal<Function*> blocks(&function);
  // A loop's variable first counts as keeping the stride that it starts with. Where the end of an
  // iteration disagrees, that becomes a guess or nothing, and all is derived again.
  DenseMap<const PHINode*, std::optional<Stride>> lowered;
  for (bool is_stable = false; !std::exchange(is_stable, true);) {
    strides_.clear();
    std::vector<std::pair<const PHINode*, const Value*>> carried;
    for (const BasicBlock* block : blocks) {
      const Loop* loop = loops.isLoopHeader(block) ? loops.getLoopFor(block) : nullptr;
      for (const Instruction& instruction : *block) {
        if (!divergence.is_divergent(&instruction) || !has_stride(instruction.getType())) continue;
        const auto* phi = loop != nullptr ? dyn_cast<PHINode>(&instruction) : nullptr;
        const std::optional<Stride> stride =
            phi == nullptr ? derive(instruction)
                           : lowered.lookup_or(
                                 phi, of(phi->getIncomingValueForBlock(loop->getLoopPreheader())));
        strides_[&instruction] = stride;
        if (phi != nullptr)
          carried.emplace_back(phi, phi->getIncomingValueForBlock(loop->getLoopLatch()));
      }
    }
    for (const auto& [phi, next] : carried) {
      const std::optional<Stride> start = of(phi), end = of(next);
      if (!start) continue;
      const bool agrees = end && end->step == start->step;
      if (agrees && (end->is_sure || !start->is_sure)) continue;
      lowered[phi] = agrees ? as_guess(start) : std::nullopt;
      is_stable = false;
    }
  }
}

std::optional<Stride> Strides::of(const Value* value) const {
  return divergence_.is_divergent(value) ? strides_.lookup(value) : Stride{};
}

bool Strides::extends_linearly(const Value* value, bool is_signed) const {
  if (!divergence_.is_divergent(value) || primitive_of(value) == Primitive::kNarrowGlobalId)
    return true;
  const auto* instruction = cast<Instruction>(value);
  if (const std::optional<Stride> stride = of(value); !stride || !stride->is_sure) return false;
  if (const auto* cut = dyn_cast<TruncInst>(value))
    return cut->getSrcTy()->isIntegerTy(64) &&
           (is_signed ? cut->hasNoSignedWrap() : cut->hasNoUnsignedWrap());
  if (!isa<BinaryOperator>(value)) return false;
  const bool may_wrap =
      isa<OverflowingBinaryOperator>(value) &&
      !(is_signed ? instruction->hasNoSignedWrap() : instruction->hasNoUnsignedWrap());
  // A stride takes its factor as signed.
  const bool has_large_factor = !is_signed && instruction->getOpcode() == Instruction::Mul &&
                                constant_of(instruction->getOperand(1)) < 0;
  return !may_wrap && !has_large_factor &&
         all_of(instruction->operands(),
                [&](const Value* operand) { return extends_linearly(operand, is_signed); });
}

void Strides::suggest(LoadInst& load, std::int64_t step) {
  Constant* number = ConstantInt::getSigned(Type::getInt64Ty(load.getContext()), step);
  load.setMetadata(kSuggestion, MDNode::get(load.getContext(), ConstantAsMetadata::get(number)));
}

std::optional<Stride> Strides::derive(const Instruction& instruction) const {
  if (primitive_of(&instruction)) return Stride{1};
  if (const MDNode* suggestion = instruction.getMetadata(kSuggestion))
    return Stride{mdconst::extract<ConstantInt>(suggestion->getOperand(0))->getSExtValue(), false};
  if (isa<BinaryOperator>(instruction)) return derive_arithmetic(instruction);
  if (const auto* address = dyn_cast<GetElementPtrInst>(&instruction))
    return derive_address(*address);
  if (const auto* phi = dyn_cast<PHINode>(&instruction))
    return guess_among(SmallVector<const Value*>(phi->incoming_values()));
  if (instruction.getNumOperands() == 0) return std::nullopt;
  const Value* first = instruction.getOperand(0);
  if (isa<SelectInst>(instruction))
    return guess_among({instruction.getOperand(1), instruction.getOperand(2)});
  if (isa<MinMaxIntrinsic>(instruction)) return guess_among({first, instruction.getOperand(1)});
  if (isa<TruncInst, AddrSpaceCastInst>(instruction)) return of(first);
  if (isa<FreezeInst, PtrToIntInst, IntToPtrInst>(instruction)) return as_guess(of(first));
  if (isa<SExtInst, ZExtInst>(instruction)) {
    const bool is_signed = isa<SExtInst>(instruction) || instruction.hasNonNeg();
    return extends_linearly(first, is_signed) ? of(first) : as_guess(of(first));
  }
  // What neighbours load from one address is the same.
  if (const std::optional<Stride> from = isa<LoadInst>(instruction) ? of(first) : std::nullopt;
      from && from->step == 0) {
    return as_guess(from);
  }
  return std::nullopt;
}

std::optional<Stride> Strides::derive_arithmetic(const Instruction& instruction) const {
  const std::optional<Stride> a = of(instruction.getOperand(0)), b = of(instruction.getOperand(1));
  if (!a || !b) return std::nullopt;
  const unsigned opcode = instruction.getOpcode();
  const std::optional<std::int64_t> constant = constant_of(instruction.getOperand(1));
  const std::int64_t shift = constant.value_or(-1);
  const bool is_shift = shift >= 0 && shift < 63;
  if (is_sum(instruction)) return combine(a, b, 1);
  if (opcode == Instruction::Sub) return combine(a, b, -1);
  if (opcode == Instruction::Mul && constant) return combine(Stride{}, a, *constant);
  if (opcode == Instruction::Shl && is_shift) return combine(Stride{}, a, std::int64_t{1} << shift);

  if (b->step != 0) return std::nullopt;
  if (a->step == 0) return Stride{0, false};
  switch (opcode) {
    case Instruction::LShr:
    case Instruction::AShr:
      if (is_shift && a->step % (std::int64_t{1} << shift) == 0)
        return Stride{a->step >> shift, false};
      return !constant || constant >= 4 ? std::optional(Stride{0, false}) : std::nullopt;
    case Instruction::UDiv:  // As from an index to its row.
    case Instruction::SDiv:
      return !constant || constant >= 16 ? std::optional(Stride{0, false}) : std::nullopt;
    case Instruction::URem:  // And to its column.
    case Instruction::SRem:
      return !constant || constant >= 16 ? as_guess(a) : std::nullopt;
    case Instruction::And:
      if (constant && (*constant / a->step & 15) == 0) return Stride{0, false};
      return !constant || (*constant / a->step & 15) == 15 ? as_guess(a) : std::nullopt;
    case Instruction::Xor:
      return constant == -1 ? as_guess(combine(Stride{}, a, -1)) : std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<Stride> Strides::derive_address(const GetElementPtrInst& address) const {
  SmallMapVector<Value*, APInt, 4> scales;
  APInt fixed(64, 0);
  if (!address.collectOffset(address.getDataLayout(), 64, scales, fixed)) return std::nullopt;
  std::optional<Stride> stride = of(address.getPointerOperand());
  for (const auto& [index, scale] : scales) {
    const bool may_wrap = divergence_.is_divergent(index) && !index->getType()->isIntegerTy(64);
    stride = combine(stride, may_wrap ? as_guess(of(index)) : of(index), scale.getSExtValue());
  }
  return stride;
}

std::optional<Stride> Strides::guess_among(ArrayRef<const Value*> choices) const {
  Stride guess{0, false};
  for (const Value* choice : choices) {
    const std::optional<Stride> stride = of(choice);
    if (!stride || (stride->step != 0 && guess.step != 0 && stride->step != guess.step))
      return std::nullopt;
    if (stride->step != 0) guess.step = stride->step;
  }
  return guess;
}

}  // namespace tideline::compiler
