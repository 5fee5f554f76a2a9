#include "devices/compiler/pipeline/analysis/symbolic_values.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Operator.h>

#include "devices/compiler/pipeline/ir/memory.h"
#include "devices/compiler/pipeline/ir/primitives.h"

namespace tideline::compiler {
namespace {

using Op = Expression::Op;

/// Larger kernels are not analysed, which bounds the time and the depth of the recursion.
constexpr std::size_t kMostBlocks = 2000;
constexpr std::size_t kMostInstructions = 50000;

/// 0 for a type that has no expression.
unsigned bits_of(const Value* value) {
  const Type* type = value->getType();
  if (type->isPointerTy()) return 64;
  return type->isIntegerTy() && type->getIntegerBitWidth() <= 64 ? type->getIntegerBitWidth() : 0;
}

std::optional<std::pair<Op, bool>> binary_op_of(unsigned opcode) {
  switch (opcode) {
    case Instruction::Add:
      return {{Op::kAdd, false}};
    case Instruction::Sub:
      return {{Op::kSubtract, false}};
    case Instruction::Mul:
      return {{Op::kMultiply, false}};
    case Instruction::UDiv:
      return {{Op::kDivide, false}};
    case Instruction::SDiv:
      return {{Op::kDivide, true}};
    case Instruction::URem:
      return {{Op::kRemainder, false}};
    case Instruction::SRem:
      return {{Op::kRemainder, true}};
    case Instruction::Shl:
      return {{Op::kShiftLeft, false}};
    case Instruction::LShr:
      return {{Op::kShiftRight, false}};
    case Instruction::AShr:
      return {{Op::kShiftRight, true}};
    case Instruction::And:
      return {{Op::kAnd, false}};
    case Instruction::Or:
      return {{Op::kOr, false}};
    case Instruction::Xor:
      return {{Op::kXor, false}};
    default:
      return std::nullopt;
  }
}

}  // namespace

/// Follows all paths from a block, within the current iteration of each loop around a target, and
/// combines their outcomes by the conditions of the branches on the way.
class SymbolicValues::PathSearch {
 public:
  using Edge = function_ref<Outcome(const BasicBlock* from, const BasicBlock* to)>;

  /// A path ends at the first edge for which `at_edge` has an outcome, which is no later than the
  /// edges from `last`. One that has no such edge gives `miss`.
  PathSearch(SymbolicValues& values, const BasicBlock* last, Edge at_edge, Outcome miss)
      : values_(values), last_(last), at_edge_(at_edge), miss_(miss) {}

  Outcome from(const BasicBlock* block) {
    if (values_.order_.lookup(block) > values_.order_.lookup(last_)) return miss_;
    if (const auto known = outcomes_.find(block); known != outcomes_.end()) return known->second;
    const Outcome outcome = leave(block);
    return outcomes_[block] = outcome;
  }

 private:
  Outcome leave(const BasicBlock* block) {
    const Instruction* end = block->getTerminator();
    if (end->getNumSuccessors() == 0) return miss_;
    if (const auto* choice = dyn_cast<SwitchInst>(end)) {
      Outcome outcome = take(block, choice->getDefaultDest());
      for (const auto& one : choice->cases()) {
        const ExpressionId matches =
            values_.expressions_.binary(Op::kEqual, values_.value_of(choice->getCondition()),
                                        values_.value_of(one.getCaseValue()));
        outcome = choose(matches, take(block, one.getCaseSuccessor()), outcome);
      }
      return outcome;
    }
    const Outcome first = take(block, end->getSuccessor(0));
    if (end->getNumSuccessors() == 1) return first;
    const Outcome second = take(block, end->getSuccessor(1));
    if (first == second) return first;
    return choose(values_.value_of(cast<BranchInst>(end)->getCondition()), first, second);
  }

  Outcome take(const BasicBlock* source, const BasicBlock* target) {
    if (const Outcome outcome = at_edge_(source, target)) return outcome;
    const Loop* loop = values_.loop_of(target);
    if (loop == nullptr || loop->getHeader() != target) return from(target);
    if (loop->contains(source)) return miss_;
    if (loop->contains(last_)) return from(target);
    // It is not known by which of its exits a loop on the way is left.
    SmallVector<Loop::Edge> exits;
    loop->getExitEdges(exits);
    Outcome outcome = exits.empty() ? miss_ : std::nullopt;
    for (const auto& [inside, outside] : exits)
      outcome = choose(values_.expressions_.unknown(1), take(inside, outside), outcome);
    return outcome;
  }

  Outcome choose(ExpressionId condition, Outcome a, Outcome b) {
    if (!a || !b) return a ? a : b;
    return values_.expressions_.select(condition, *a, *b);
  }

  SymbolicValues& values_;
  const BasicBlock* last_;
  Edge at_edge_;
  Outcome miss_;
  DenseMap<const BasicBlock*, Outcome> outcomes_;
};

SymbolicValues::SymbolicValues(const Kernel& kernel, Expressions& expressions)
    : kernel_(kernel),
      expressions_(expressions),
      dominators_(*kernel.function),
      loops_(dominators_) {
  ReversePostOrderTraversal<const Function*> blocks(kernel.function);
  for (const BasicBlock* block : blocks) order_.try_emplace(block, order_.size());
  is_tractable_ = order_.size() <= kMostBlocks &&
                  kernel.function->getInstructionCount() <= kMostInstructions &&
                  !containsIrreducibleCFG<const BasicBlock*>(blocks, loops_);
  if (!is_tractable_) return;
  // In this order, each value finds its operands known, so that long chains do not recurse.
  for (const BasicBlock* block : blocks) {
    for (const Instruction& instruction : *block) {
      if (bits_of(&instruction) != 0) value_of(&instruction);
    }
  }
}

ExpressionId SymbolicValues::is_derived(const Value* pointer, unsigned parameter) {
  if (origins_of(pointer).size() == 1) return expressions_.truth(true);
  return expressions_.binary(Op::kEqual, evaluate(pointer, Aspect::kOrigin),
                             expressions_.constant(64, parameter));
}

ExpressionId SymbolicValues::reaches(ArrayRef<const BasicBlock*> blocks) {
  const BasicBlock* entry = &kernel_.function->getEntryBlock();
  if (is_contained(blocks, entry)) return expressions_.truth(true);
  const auto at_edge = [&](const BasicBlock* source, const BasicBlock* target) -> Outcome {
    if (!is_contained(blocks, target) || dominators_.dominates(target, source)) return std::nullopt;
    return expressions_.truth(true);
  };
  const BasicBlock* last = *max_element(blocks, [&](const BasicBlock* a, const BasicBlock* b) {
    return order_.lookup(a) < order_.lookup(b);
  });
  const ExpressionId never = expressions_.truth(false);
  return PathSearch(*this, last, at_edge, never).from(entry).value_or(never);
}

ExpressionId SymbolicValues::continues(const Loop& loop) {
  const auto at_edge = [&](const BasicBlock*, const BasicBlock* target) -> Outcome {
    if (target != loop.getHeader() && loop.contains(target)) return std::nullopt;
    return expressions_.truth(target == loop.getHeader());
  };
  const ExpressionId never = expressions_.truth(false);
  return PathSearch(*this, loop.getLoopLatch(), at_edge, never)
      .from(loop.getHeader())
      .value_or(never);
}

ExpressionId SymbolicValues::evaluate(const Value* value, Aspect aspect) {
  auto& known = known_[static_cast<int>(aspect)];
  // A value that depends on itself finds that it is unknown.
  const auto [entry, is_new] =
      known.try_emplace(value, expressions_.unknown(bits_of(value) != 0 ? bits_of(value) : 64));
  if (!is_new || bits_of(value) == 0) return entry->second;
  const ExpressionId result = compute(value, aspect);
  return known[value] = result;
}

ExpressionId SymbolicValues::compute(const Value* value, Aspect aspect) {
  if (const auto* phi = dyn_cast<PHINode>(value)) {
    const Loop* loop = loop_of(phi->getParent());
    return loop != nullptr && loop->getHeader() == phi->getParent()
               ? compute_recurrence(*phi, *loop, aspect)
               : compute_join(*phi, aspect);
  }
  if (const auto* choice = dyn_cast<SelectInst>(value)) {
    return expressions_.select(value_of(choice->getCondition()),
                               evaluate(choice->getTrueValue(), aspect),
                               evaluate(choice->getFalseValue(), aspect));
  }
  if (isa<FreezeInst, AddrSpaceCastOperator>(value))
    return evaluate(cast<User>(value)->getOperand(0), aspect);
  if (const auto* element = dyn_cast<GEPOperator>(value)) {
    const ExpressionId base = evaluate(element->getPointerOperand(), aspect);
    if (aspect == Aspect::kOrigin) return base;
    return expressions_.binary(Op::kAdd, base, displacement_of(element));
  }
  if (value->getType()->isPointerTy()) {
    if (isa<Instruction>(value) && !isa<AllocaInst>(value)) return expressions_.unknown(64);
    const auto* argument = dyn_cast<Argument>(value);
    const std::int64_t origin = argument != nullptr ? std::int64_t{argument->getArgNo()} : -1;
    return expressions_.constant(64, aspect == Aspect::kOrigin ? origin : 0);
  }
  if (const auto* number = dyn_cast<ConstantInt>(value))
    return expressions_.constant(bits_of(value), number->getSExtValue());
  const auto* instruction = dyn_cast<Instruction>(value);
  return instruction != nullptr ? compute_integer(*instruction)
                                : compute_argument(value, 0, bits_of(value));
}

ExpressionId SymbolicValues::compute_integer(const Instruction& instruction) {
  const unsigned bits = bits_of(&instruction);
  const auto operand = [&](unsigned index) { return value_of(instruction.getOperand(index)); };
  if (const auto binary = binary_op_of(instruction.getOpcode())) {
    const auto [op, is_signed] = *binary;
    if (bits != 1) return expressions_.binary(op, operand(0), operand(1), is_signed);
    if (op == Op::kAnd) return expressions_.both(operand(0), operand(1));
    if (op == Op::kOr) return expressions_.select(operand(0), expressions_.truth(true), operand(1));
    if (op == Op::kXor)
      return expressions_.select(operand(1), expressions_.negation(operand(0)), operand(0));
  }
  if (isa<TruncInst, ZExtInst, SExtInst>(instruction))
    return expressions_.resize(operand(0), bits, isa<SExtInst>(instruction));
  if (const auto* comparison = dyn_cast<ICmpInst>(&instruction))
    return compute_comparison(*comparison);
  if (const auto* call = dyn_cast<CallInst>(&instruction)) return compute_call(*call);
  if (isa<ExtractElementInst>(instruction)) {
    if (const auto* index = dyn_cast<ConstantInt>(instruction.getOperand(1)))
      return compute_argument(instruction.getOperand(0), index->getZExtValue() * bits / 8, bits);
  }
  if (isa<LoadInst>(instruction)) {
    APInt offset(64, 0);
    const Value* source = instruction.getOperand(0)->stripAndAccumulateConstantOffsets(
        instruction.getDataLayout(), offset, /*AllowNonInbounds=*/true);
    return compute_argument(source, offset.getZExtValue(), bits);
  }
  return expressions_.unknown(bits);
}

ExpressionId SymbolicValues::compute_comparison(const ICmpInst& comparison) {
  const Value* left = comparison.getOperand(0);
  const Value* right = comparison.getOperand(1);
  const bool has_pointers = left->getType()->isPointerTy();
  if (has_pointers && (origins_of(left).size() != 1 || origins_of(left) != origins_of(right)))
    return expressions_.unknown(1);
  const CmpInst::Predicate predicate = comparison.getPredicate();
  if (ICmpInst::isGT(predicate) || ICmpInst::isLE(predicate)) std::swap(left, right);
  const ExpressionId result =
      expressions_.binary(comparison.isEquality() ? Op::kEqual : Op::kLess, value_of(left),
                          value_of(right), comparison.isSigned() || has_pointers);
  const bool is_negated = predicate == CmpInst::ICMP_NE || CmpInst::isNonStrictPredicate(predicate);
  return is_negated ? expressions_.negation(result) : result;
}

ExpressionId SymbolicValues::compute_call(const CallInst& call) {
  if (const auto* extreme = dyn_cast<MinMaxIntrinsic>(&call)) {
    return expressions_.binary(ICmpInst::isLT(extreme->getPredicate()) ? Op::kMin : Op::kMax,
                               value_of(extreme->getLHS()), value_of(extreme->getRHS()),
                               extreme->isSigned());
  }
  const std::optional<Primitive> primitive = primitive_of(&call);
  if (!primitive || *primitive > Primitive::kGroupCount)
    return expressions_.unknown(bits_of(&call));
  // Both enumerations have the ids and sizes in one order.
  const auto op = static_cast<Op>(static_cast<int>(Op::kGlobalId) + static_cast<int>(*primitive));
  return expressions_.leaf(op, 64, operand_of(&call));
}

ExpressionId SymbolicValues::compute_argument(const Value* source, std::uint64_t offset,
                                              unsigned bits) {
  const auto* argument = dyn_cast<Argument>(source);
  if (argument == nullptr || bits % 8 != 0) return expressions_.unknown(bits);
  const ParameterDescription& parameter = kernel_.description.parameters[argument->getArgNo()];
  if (parameter.kind != ParameterDescription::Kind::kValue || offset >= parameter.size() ||
      offset + bits / 8 > parameter.size()) {
    return expressions_.unknown(bits);
  }
  return expressions_.make({.op = Op::kArgument,
                            .bits = static_cast<std::uint8_t>(bits),
                            .operands = {argument->getArgNo()},
                            .value = static_cast<std::int64_t>(offset)});
}

ExpressionId SymbolicValues::compute_join(const PHINode& phi, Aspect aspect) {
  const BasicBlock* block = phi.getParent();
  const ExpressionId unknown = expressions_.unknown(bits_of(&phi));
  const auto incoming = [&](const BasicBlock* source) {
    const ExpressionId value = evaluate(phi.getIncomingValueForBlock(source), aspect);
    const bool leaves_loop = loop_of(source) != nullptr && !loop_of(source)->contains(block);
    return leaves_loop && !expressions_.is_invariant(value, loops_.getLoopDepth(block)) ? unknown
                                                                                        : value;
  };
  if (const BasicBlock* source = block->getUniquePredecessor()) return incoming(source);
  const BasicBlock* start = dominators_.getNode(block)->getIDom()->getBlock();
  if (loop_of(start) != loop_of(block)) return unknown;
  const auto at_edge = [&](const BasicBlock* source, const BasicBlock* target) -> Outcome {
    return target == block ? Outcome(incoming(source)) : std::nullopt;
  };
  return PathSearch(*this, block, at_edge, std::nullopt).from(start).value_or(unknown);
}

ExpressionId SymbolicValues::compute_recurrence(const PHINode& phi, const Loop& loop,
                                                Aspect aspect) {
  const unsigned bits = bits_of(&phi);
  const std::size_t depth = loop.getLoopDepth() - 1;
  if (depth >= kMostLoopDepth) return expressions_.unknown(bits);
  const ExpressionId start =
      evaluate(phi.getIncomingValueForBlock(loop.getLoopPreheader()), aspect);
  const ExpressionId iteration =
      expressions_.leaf(Op::kIteration, 64, static_cast<std::int64_t>(depth));
  const Outcome step = step_of(phi.getIncomingValueForBlock(loop.getLoopLatch()), phi, aspect);
  if (step && bits != 1 && expressions_.is_invariant(*step, depth)) {
    const ExpressionId count = expressions_.resize(iteration, bits, false);
    return expressions_.binary(Op::kAdd, start, expressions_.binary(Op::kMultiply, count, *step));
  }
  const ExpressionId is_first =
      expressions_.binary(Op::kEqual, iteration, expressions_.constant(64, 0));
  return expressions_.select(is_first, start, expressions_.unknown(bits));
}

SymbolicValues::Outcome SymbolicValues::step_of(const Value* value, const PHINode& phi,
                                                Aspect aspect) {
  const unsigned bits = bits_of(&phi);
  if (value == &phi) return expressions_.constant(bits, 0);
  const auto* instruction = dyn_cast<Instruction>(value);
  // The sum may be made in a wider type, and be cut back.
  if (instruction == nullptr || bits_of(value) < bits) return std::nullopt;
  const unsigned opcode = instruction->getOpcode();
  const bool is_sum = opcode == Instruction::Add || opcode == Instruction::Sub;
  const bool is_element = opcode == Instruction::GetElementPtr;
  if (!is_sum && !is_element && !isa<TruncInst, ZExtInst, SExtInst>(value)) return std::nullopt;
  const Outcome earlier = step_of(instruction->getOperand(0), phi, aspect);
  if (!earlier || aspect == Aspect::kOrigin || (!is_sum && !is_element)) return earlier;
  const ExpressionId term = is_sum ? value_of(instruction->getOperand(1)) : displacement_of(value);
  return expressions_.binary(opcode == Instruction::Sub ? Op::kSubtract : Op::kAdd, *earlier,
                             expressions_.resize(term, bits, false));
}

ExpressionId SymbolicValues::displacement_of(const Value* element) {
  SmallMapVector<Value*, APInt, 4> scales;
  APInt fixed(64, 0);
  if (!cast<GEPOperator>(element)->collectOffset(kernel_.function->getDataLayout(), 64, scales,
                                                 fixed))
    return expressions_.unknown(64);
  ExpressionId sum = expressions_.constant(64, fixed.getSExtValue());
  for (const auto& [index, scale] : scales) {
    const ExpressionId term =
        expressions_.binary(Op::kMultiply, expressions_.resize(value_of(index), 64, true),
                            expressions_.constant(64, scale.getSExtValue()));
    sum = expressions_.binary(Op::kAdd, sum, term);
  }
  return sum;
}

}  // namespace tideline::compiler
