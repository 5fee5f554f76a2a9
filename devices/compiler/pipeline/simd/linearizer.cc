#include "devices/compiler/pipeline/simd/linearizer.h"

#include <llvm/ADT/PostOrderIterator.h>

namespace tideline::compiler {
namespace {

/// The blocks in an order in which every edge but a loop's back edge goes forward, and each loop
/// comes whole before its exits.
void list_in_order(BasicBlock* block, const LoopInfo& loops, DenseSet<BasicBlock*>& seen,
                   SmallVector<BasicBlock*>& reversed) {
  if (!seen.insert(block).second) return;
  SmallVector<BasicBlock*> next;
  if (loops.isLoopHeader(block)) loops.getLoopFor(block)->getExitBlocks(next);
  append_range(next, successors(block));
  for (BasicBlock* successor : next) list_in_order(successor, loops, seen, reversed);
  reversed.push_back(block);
}

}  // namespace

Linearizer::Linearizer(Function& function, LaneBuilder& builder, Widener& widener,
                       const Divergence& divergence)
    : function_(function),
      builder_(builder),
      widener_(widener),
      divergence_(divergence),
      dominators_(function),
      post_dominators_(function),
      loops_(dominators_) {}

void Linearizer::build(Value* mask) {
  DenseSet<BasicBlock*> seen;
  Blocks reversed;
  list_in_order(&function_.getEntryBlock(), loops_, seen, reversed);
  for (BasicBlock* block : drop_begin(reverse(reversed))) {
    declare_arrivals(block);
    BasicBlock* parent = dominators_.getNode(block)->getIDom()->getBlock();
    const Loop* left = nullptr;
    for (const Loop* loop = loops_.getLoopFor(parent); loop != nullptr && !loop->contains(block);
         loop = loop->getParentLoop()) {
      left = loop;
    }
    (left != nullptr ? after_loop_[left] : within_block_[parent]).push_back(block);
  }
  build_block(&function_.getEntryBlock(), mask);
}

void Linearizer::declare_arrivals(BasicBlock* block) {
  Arrivals& arrivals = arrivals_[block];
  arrivals.any = builder_.CreateAlloca(builder_.getInt1Ty());
  arrivals.mask = builder_.CreateAlloca(builder_.widen(builder_.getInt1Ty()));
  for (PHINode& phi : block->phis()) {
    Type* type = phi.getType();
    arrivals.phis.push_back(
        {&phi, widener_.has_scalar(&phi) ? builder_.CreateAlloca(type) : nullptr,
         divergence_.is_divergent(&phi) ? builder_.CreateAlloca(builder_.widen(type)) : nullptr});
  }
}

void Linearizer::clear_arrivals(ArrayRef<BasicBlock*> blocks) {
  for (const BasicBlock* block : blocks) {
    const Arrivals& arrivals = arrivals_.at(block);
    for (AllocaInst* variable : {arrivals.any, arrivals.mask})
      builder_.CreateStore(Constant::getNullValue(variable->getAllocatedType()), variable);
    for (const Arrivals::Phi& phi : arrivals.phis) {
      for (AllocaInst* variable : {phi.scalar, phi.wide}) {
        if (variable != nullptr)
          builder_.CreateStore(PoisonValue::get(variable->getAllocatedType()), variable);
      }
    }
  }
}

Value* Linearizer::take_arrivals(BasicBlock* block) {
  const auto read = [&](AllocaInst* variable) {
    return builder_.CreateLoad(variable->getAllocatedType(), variable);
  };
  const Arrivals& arrivals = arrivals_.at(block);
  for (const auto& [original, scalar, wide] : arrivals.phis) {
    if (scalar != nullptr) widener_.define_scalar(original, read(scalar));
    if (wide != nullptr) widener_.define_wide(original, read(wide));
  }
  return read(arrivals.mask);
}

void Linearizer::arrive(BasicBlock* from, BasicBlock* to, Value* mask, Value* any) {
  const auto update = [&](AllocaInst* variable, function_ref<Value*(Value*)> change) {
    builder_.CreateStore(change(builder_.CreateLoad(variable->getAllocatedType(), variable)),
                         variable);
  };
  const Arrivals& arrivals = arrivals_.at(to);
  update(arrivals.any, [&](Value* old) { return builder_.CreateOr(old, any); });
  update(arrivals.mask, [&](Value* old) { return builder_.CreateOr(old, mask); });
  for (const Arrivals::Phi& phi : arrivals.phis) {
    Value* value = phi.original->getIncomingValueForBlock(from);
    if (isa<UndefValue>(value)) continue;
    if (phi.scalar != nullptr)
      update(phi.scalar,
             [&](Value* old) { return builder_.CreateSelect(any, widener_.scalar(value), old); });
    if (phi.wide != nullptr)
      update(phi.wide, [&](Value* old) { return builder_.blend(mask, widener_.wide(value), old); });
  }
}

void Linearizer::build_nested(ArrayRef<BasicBlock*> blocks, BasicBlock* parent, Value* mask) {
  for (BasicBlock* block : blocks) {
    const bool is_whole = gets_all_lanes(block, parent);
    BasicBlock* after = is_whole ? nullptr : builder_.new_block();
    if (!is_whole) {
      BasicBlock* body = builder_.new_block();
      builder_.CreateCondBr(builder_.CreateLoad(builder_.getInt1Ty(), arrivals_.at(block).any),
                            body, after);
      builder_.SetInsertPoint(body);
    }
    Value* arrived = take_arrivals(block);
    if (is_whole) arrived = mask;
    loops_.isLoopHeader(block) ? build_loop(*loops_.getLoopFor(block), arrived)
                               : build_block(block, arrived);
    if (is_whole) continue;
    builder_.CreateBr(after);
    builder_.SetInsertPoint(after);
  }
}

void Linearizer::build_loop(const Loop& loop, Value* entry_mask) {
  BasicBlock* header = loop.getHeader();
  const Blocks following = after_loop_.lookup(&loop);
  clear_arrivals(following);
  builder_.CreateStore(entry_mask, arrivals_.at(header).mask);
  BasicBlock* start = builder_.new_block();
  builder_.CreateBr(start);
  builder_.SetInsertPoint(start);
  Value* mask = take_arrivals(header);
  clear_arrivals(header);
  build_block(header, mask);
  BasicBlock* after = builder_.new_block();
  builder_.CreateCondBr(builder_.CreateLoad(builder_.getInt1Ty(), arrivals_.at(header).any), start,
                        after);
  builder_.SetInsertPoint(after);
  build_nested(following, loop.getLoopPreheader(), entry_mask);
}

void Linearizer::build_block(BasicBlock* block, Value* mask) {
  const Blocks nested = within_block_.lookup(block);
  clear_arrivals(nested);
  for (Instruction& instruction : *block) {
    if (auto* branch = dyn_cast<BranchInst>(&instruction)) {
      build_branch(*branch, mask);
    } else if (!isa<PHINode>(instruction) && !instruction.isTerminator()) {
      widener_.build(instruction, mask);
    }
  }
  build_nested(nested, block, mask);
}

void Linearizer::build_branch(BranchInst& branch, Value* mask) {
  const auto go = [&](unsigned side, Value* lanes, Value* any) {
    arrive(branch.getParent(), branch.getSuccessor(side), lanes, any);
  };
  if (branch.isUnconditional()) return go(0, mask, builder_.getTrue());
  Value* condition = branch.getCondition();
  if (divergence_.is_divergent(condition)) {
    // The condition may be poison in an inactive lane.
    Value* first = builder_.CreateLogicalAnd(mask, widener_.wide(condition));
    Value* second = builder_.CreateXor(mask, first);
    go(0, first, builder_.any(first));
    return go(1, second, builder_.any(second));
  }
  BasicBlock* sides[] = {builder_.new_block(), builder_.new_block()};
  BasicBlock* join = builder_.new_block();
  builder_.CreateCondBr(widener_.scalar(condition), sides[0], sides[1]);
  for (const unsigned side : {0, 1}) {
    builder_.SetInsertPoint(sides[side]);
    go(side, mask, builder_.getTrue());
    builder_.CreateBr(join);
  }
  builder_.SetInsertPoint(join);
}

/// Whether each lane that runs `parent` goes on to `block`, in the same iteration of their loop.
bool Linearizer::gets_all_lanes(BasicBlock* block, BasicBlock* parent) const {
  const Loop* loop = loops_.getLoopFor(parent);
  return post_dominators_.dominates(block, parent) &&
         (loop == nullptr ||
          (loop->contains(block) && dominators_.dominates(block, loop->getLoopLatch())));
}

}  // namespace tideline::compiler
