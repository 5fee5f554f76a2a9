#include "devices/compiler/pipeline/host/regions.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>

#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"
#include "devices/compiler/pipeline/simd/strides.h"

namespace tideline::compiler {
namespace {

using Passage = Regions::Passage;
using BlockSet = SetVector<BasicBlock*>;

/// A value of up to this many instructions on ids and arguments is computed again, and not kept.
constexpr int kMostRecomputed = 24;

bool is_recomputable(const Value* value, int& budget) {
  const auto* instruction = dyn_cast<Instruction>(value);
  if (instruction == nullptr || primitive_of(value)) return true;
  if (--budget < 0 || isa<PHINode, FreezeInst>(value) || instruction->mayReadOrWriteMemory() ||
      !isSafeToSpeculativelyExecute(instruction)) {
    return false;
  }
  return all_of(instruction->operands(),
                [&](const Value* operand) { return is_recomputable(operand, budget); });
}

Value* recompute(IRBuilderBase& builder, Value* value) {
  auto* instruction = dyn_cast<Instruction>(value);
  if (instruction == nullptr) return value;
  Instruction* copy = instruction->clone();
  for (Use& operand : copy->operands()) operand = recompute(builder, operand);
  return builder.Insert(copy);
}

/// The blocks at whose start `value` is still needed.
BlockSet live_blocks(Instruction& value) {
  BlockSet blocks;
  const auto add = [&](BasicBlock* block) {
    if (block != value.getParent()) blocks.insert(block);
  };
  for (const Use& use : value.uses()) {
    auto* phi = dyn_cast<PHINode>(use.getUser());
    add(phi != nullptr ? phi->getIncomingBlock(use)
                       : cast<Instruction>(use.getUser())->getParent());
  }
  for (std::size_t next = 0; next < blocks.size();) for_each(predecessors(blocks[next++]), add);
  return blocks;
}

class RegionCutter {
 public:
  RegionCutter(Function& kernel, Workspace& workspace) : kernel_(kernel), workspace_(workspace) {}

  Regions cut() {
    for (CallInst* call : calls_of(kernel_, Primitive::kBarrier))
      barriers_.push_back({call, call->getParent()->splitBasicBlock(call->getNextNode())});
    if (barriers_.size() >= Regions::kPhaseBit) fail("a kernel has too many barriers");
    const Divergence in_group(kernel_, Divergence::Among::kGroup);
    regions_.passage = classify(in_group);
    carry_values(in_group);
    end_regions();
    extract_regions();
    return std::move(regions_);
  }

 private:
  struct Barrier {
    CallInst* call;  ///< The last of its block, but for the branch.
    BasicBlock* after;
  };

  Passage classify(const Divergence& divergence) const {
    BlockSet waiting, before_barrier;
    for (const Barrier& barrier : barriers_) waiting.insert(barrier.call->getParent());
    before_barrier = waiting;
    for (std::size_t i = 0; i < before_barrier.size(); ++i)
      before_barrier.insert_range(predecessors(before_barrier[i]));

    const PostDominatorTree post_dominators(kernel_);
    Passage passage = Passage::kTogether;
    for (BasicBlock& block : kernel_) {
      if (!divergence.is_divergent(block.getTerminator())) continue;
      // The blocks that the sides of the branch pass before they meet again.
      const BasicBlock* meeting = post_dominators.getNode(&block)->getIDom()->getBlock();
      BlockSet apart(from_range, successors(&block));
      const auto goes_on =
          count_if(apart, [&](BasicBlock* side) { return before_barrier.contains(side); });
      for (std::size_t i = 0; i < apart.size(); ++i) {
        if (apart[i] == meeting) continue;
        if (waiting.contains(apart[i])) {
          if (goes_on > 1) return Passage::kApart;
          passage = Passage::kWithReturns;
        }
        apart.insert_range(successors(apart[i]));
      }
    }
    return passage;
  }

  /// Lets each value that is needed after a barrier get there through the workspace.
  void carry_values(const Divergence& in_group) {
    const Divergence in_lanes(kernel_, Divergence::Among::kLanes);
    const Strides strides(kernel_, in_lanes);
    struct Carried {
      Instruction* value;
      SmallVector<Barrier> barriers;
      SmallVector<Value*> restored = {};
    };
    std::vector<Carried> all;
    for (Instruction& value : instructions(kernel_)) {
      const BlockSet live = live_blocks(value);
      Carried carried{&value, filter_to_vector(barriers_, [&](const Barrier& one) {
                        return live.contains(one.after);
                      })};
      if (!carried.barriers.empty()) all.push_back(std::move(carried));
    }

    for (auto& [value, barriers, restored] : all) {
      int budget = kMostRecomputed;
      if (is_recomputable(value, budget)) {
        for (const Barrier& barrier : barriers) {
          IRBuilder<> builder(&barrier.after->front());
          restored.push_back(recompute(builder, value));
        }
      } else if (regions_.passage != Passage::kApart && !in_group.is_divergent(value)) {
        restored = carry_uniform(value, barriers);
      } else {
        restored = carry_for_each_item(value, barriers, strides.of(value));
      }
    }
    // A variable stands for each value, so that promoting it later builds the phis.
    for (auto& [value, barriers, restored] : all) {
      AllocaInst* variable = DemoteRegToStack(*value);
      for (const auto& [barrier, copy] : zip(barriers, restored))
        IRBuilder<>(cast<Instruction>(copy)->getNextNode()).CreateStore(copy, variable);
    }
  }

  SmallVector<Value*> carry_uniform(Instruction* value, ArrayRef<Barrier> barriers) {
    Type* type = value->getType();
    const std::uint64_t offset =
        alignTo(regions_.uniform_bytes, kernel_.getDataLayout().getABITypeAlign(type));
    regions_.uniform_bytes = offset + kernel_.getDataLayout().getTypeAllocSize(type);
    return map_to_vector(barriers, [&](const Barrier& barrier) -> Value* {
      IRBuilder<> builder(barrier.call);
      builder.CreateStore(value, address_in(builder, Area::kUniformOut, offset));
      builder.SetInsertPoint(&barrier.after->front());
      return builder.CreateLoad(type, address_in(builder, Area::kUniformIn, offset));
    });
  }

  SmallVector<Value*> carry_for_each_item(Instruction* value, ArrayRef<Barrier> barriers,
                                          std::optional<Stride> stride) {
    IRBuilder<> builder(value->getParent(), isa<PHINode>(value)
                                                ? value->getParent()->getFirstInsertionPt()
                                                : std::next(value->getIterator()));
    const bool is_truth = value->getType()->isIntegerTy(1);
    Type* type = is_truth ? builder.getInt8Ty() : value->getType();
    const std::uint64_t array = workspace_.add_array(type, kernel_.getDataLayout());
    Value* stored = is_truth ? builder.CreateZExt(value, type) : value;
    builder.CreateStore(stored, own_element(builder, type, array));
    return map_to_vector(barriers, [&](const Barrier& barrier) -> Value* {
      builder.SetInsertPoint(&barrier.after->front());
      LoadInst* load = builder.CreateLoad(type, own_element(builder, type, array));
      if (stride && !is_truth) Strides::suggest(*load, stride->step);
      return is_truth ? builder.CreateIsNotNull(load) : load;
    });
  }

  static Value* own_element(IRBuilderBase& builder, Type* type, std::uint64_t array) {
    Value* start = address_in(builder, Area::kShared, array);
    return builder.CreateInBoundsGEP(type, start, call_primitive(builder, Primitive::kItemIndex));
  }

  /// Where work-items may part, each has a state: 0 once it has returned, and else its barrier,
  /// with the phase of the round in which it goes on.
  Value* own_state(IRBuilderBase& builder) {
    if (!states_) states_ = workspace_.add_array(builder.getInt16Ty(), kernel_.getDataLayout());
    return own_element(builder, builder.getInt16Ty(), *states_);
  }

  static Value* state_in_this_round(IRBuilderBase& builder, std::size_t barrier) {
    Value* phase = builder.CreateLoad(builder.getInt16Ty(),
                                      address_in(builder, Area::kUniformIn, Regions::kPhaseOffset));
    return builder.CreateOr(phase, barrier);
  }

  void end_regions() {
    const bool has_states = regions_.passage != Passage::kTogether;
    for (ReturnInst* end : all_of_type<ReturnInst>(kernel_)) {
      IRBuilder<> builder(end);
      if (has_states) builder.CreateStore(builder.getInt16(0), own_state(builder));
    }
    for (const auto& [index, barrier] : enumerate(barriers_)) {
      BasicBlock* block = barrier.call->getParent();
      block->getTerminator()->eraseFromParent();
      barrier.call->eraseFromParent();
      IRBuilder<> builder(block);
      builder.CreateStore(builder.getInt16(static_cast<std::uint16_t>(index + 1)),
                          address_in(builder, Area::kUniformOut, Regions::kNextOffset));
      if (has_states) {
        Value* state =
            builder.CreateXor(state_in_this_round(builder, index + 1), Regions::kPhaseBit);
        builder.CreateStore(state, own_state(builder));
      }
      ends_.push_back(builder.CreateRetVoid());
    }
  }

  void extract_regions() {
    LLVMContext& context = kernel_.getContext();
    BasicBlock* entry = &kernel_.getEntryBlock();
    BasicBlock* start = entry->splitBasicBlock(entry->getFirstNonPHIOrDbgOrAlloca());
    for (std::size_t region = 0; region <= barriers_.size(); ++region) {
      if (region != 0) start = barriers_[region - 1].after;
      if (region != 0 && regions_.passage != Passage::kTogether) {
        IRBuilder<> builder(BasicBlock::Create(context, "", &kernel_));
        BasicBlock* skip = BasicBlock::Create(context, "", &kernel_);
        ReturnInst::Create(context, skip);
        Value* state = builder.CreateLoad(builder.getInt16Ty(), own_state(builder));
        builder.CreateCondBr(builder.CreateICmpEQ(state, state_in_this_round(builder, region)),
                             start, skip);
        start = builder.GetInsertBlock();
      }
      entry->getTerminator()->setSuccessor(0, start);
      regions_.functions.push_back(copy_reachable());
    }
    kernel_.eraseFromParent();
  }

  Function* copy_reachable() {
    Function* region = Function::Create(kernel_.getFunctionType(), Function::InternalLinkage,
                                        "region", kernel_.getParent());
    ValueToValueMapTy copies;
    for (auto [argument, copy] : zip(kernel_.args(), region->args())) copies[&argument] = &copy;
    SmallVector<ReturnInst*> returns;
    CloneAndPruneFunctionInto(region, &kernel_, copies, /*ModuleLevelChanges=*/false, returns);
    std::set<std::uint16_t>& successors = regions_.successors.emplace_back();
    for (const auto& [index, end] : enumerate(ends_)) {
      if (copies.count(end) != 0) successors.insert(static_cast<std::uint16_t>(index + 1));
    }
    run_passes(*region, "mem2reg,early-cse,instsimplify,simplifycfg,adce");
    return region;
  }

  Function& kernel_;
  Workspace& workspace_;
  SmallVector<Barrier> barriers_;
  SmallVector<ReturnInst*> ends_;  // What each barrier has become.
  std::optional<std::uint64_t> states_;
  Regions regions_;
};

}  // namespace

Regions cut_at_barriers(Function& kernel, Workspace& workspace) {
  if (calls_of(kernel, Primitive::kBarrier).empty())
    return {.functions = {&kernel}, .successors = {{}}};
  run_passes(kernel, "mergereturn,loop-simplify,lcssa");
  return RegionCutter(kernel, workspace).cut();
}

}  // namespace tideline::compiler
