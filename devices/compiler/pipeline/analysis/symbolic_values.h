#pragma once

#include <optional>

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

#include "devices/compiler/pipeline/analysis/expressions.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// A kernel's integers, pointers and paths as expressions. Its loops must be simplified, and in
/// closed SSA form. The analysis assumes that every loop ends.
class SymbolicValues {
 public:
  SymbolicValues(const Kernel& kernel, Expressions& expressions);

  /// False for a kernel that is too large or has irreducible loops. Then nothing else may be
  /// called.
  bool is_tractable() const { return is_tractable_; }

  const Loop* loop_of(const BasicBlock* block) const { return loops_.getLoopFor(block); }

  /// An integer's value, or a pointer's distance from the start of its object.
  ExpressionId value_of(const Value* value) { return evaluate(value, Aspect::kValue); }

  /// Whether `pointer` is derived from the parameter of that index.
  ExpressionId is_derived(const Value* pointer, unsigned parameter);

  /// Whether a work-item comes to any of `blocks`, which are in one loop, in its current
  /// iterations.
  ExpressionId reaches(ArrayRef<const BasicBlock*> blocks);

  /// Whether an iteration of `loop` leads to another.
  ExpressionId continues(const Loop& loop);

 private:
  enum class Aspect : std::uint8_t { kValue, kOrigin };
  /// The value that a path through the kernel gives. A path that does not matter has none.
  using Outcome = std::optional<ExpressionId>;
  class PathSearch;

  ExpressionId evaluate(const Value* value, Aspect aspect);
  ExpressionId compute(const Value* value, Aspect aspect);
  ExpressionId compute_integer(const Instruction& instruction);
  ExpressionId compute_comparison(const ICmpInst& comparison);
  ExpressionId compute_call(const CallInst& call);
  ExpressionId compute_argument(const Value* source, std::uint64_t offset, unsigned bits);
  ExpressionId compute_join(const PHINode& phi, Aspect aspect);
  ExpressionId compute_recurrence(const PHINode& phi, const Loop& loop, Aspect aspect);
  /// What `value` adds to `phi`, if it is such a sum.
  Outcome step_of(const Value* value, const PHINode& phi, Aspect aspect);
  /// What an element pointer adds to its base.
  ExpressionId displacement_of(const Value* element);

  const Kernel& kernel_;
  Expressions& expressions_;
  DominatorTree dominators_;
  LoopInfo loops_;
  DenseMap<const BasicBlock*, unsigned> order_;  // Reverse post-order.
  bool is_tractable_ = false;
  DenseMap<const Value*, ExpressionId> known_[2];  // By aspect.
};

}  // namespace tideline::compiler
