#pragma once

#include <vector>

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/Dominators.h>

#include "devices/compiler/pipeline/simd/widener.h"

namespace tideline::compiler {

/// Builds a function's control flow for all lanes at once.
///
/// The blocks come one after another, each nested in the block that dominates it, and each runs if
/// any lane has reached it. A branch only notes, in variables, which lanes go where and what they
/// bring to the phis there. Where a branch is uniform, jump threading later makes it a real one
/// again.
///
/// The function must be reducible and have no switch, with simplified loops in closed SSA form.
class Linearizer {
 public:
  Linearizer(Function& function, LaneBuilder& builder, Widener& widener,
             const Divergence& divergence);

  /// Builds all of it, for the lanes of `mask`, at the builder's place in an entry block.
  void build(Value* mask);

 private:
  /// What the lanes that have reached a block, and not yet run it, have brought.
  struct Arrivals {
    struct Phi {
      PHINode* original;
      AllocaInst* scalar;  ///< Either may be null.
      AllocaInst* wide;
    };
    AllocaInst* any = nullptr;
    AllocaInst* mask = nullptr;
    SmallVector<Phi> phis = {};
  };
  using Blocks = SmallVector<BasicBlock*>;

  void declare_arrivals(BasicBlock* block);
  void clear_arrivals(ArrayRef<BasicBlock*> blocks);
  /// Defines the block's phis, and returns its mask.
  Value* take_arrivals(BasicBlock* block);
  void arrive(BasicBlock* from, BasicBlock* to, Value* mask, Value* any);

  /// `parent` dominates `blocks`, and was built for the lanes of `mask`.
  void build_nested(ArrayRef<BasicBlock*> blocks, BasicBlock* parent, Value* mask);
  void build_loop(const Loop& loop, Value* entry_mask);
  void build_block(BasicBlock* block, Value* mask);
  void build_branch(BranchInst& branch, Value* mask);
  bool gets_all_lanes(BasicBlock* block, BasicBlock* parent) const;

  Function& function_;
  LaneBuilder& builder_;
  Widener& widener_;
  const Divergence& divergence_;
  DominatorTree dominators_;
  PostDominatorTree post_dominators_;
  LoopInfo loops_;
  DenseMap<const BasicBlock*, Blocks> within_block_;  // Both lists are in topological order.
  DenseMap<const Loop*, Blocks> after_loop_;
  DenseMap<const BasicBlock*, Arrivals> arrivals_;
};

}  // namespace tideline::compiler
