#include "devices/compiler/pipeline/simd/profitability.h"

#include <cmath>

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>

#include "devices/compiler/pipeline/simd/host_maths.h"
#include "devices/compiler/pipeline/simd/wide_access.h"
#include "devices/compiler/pipeline/simd/widener.h"

namespace tideline::compiler {
namespace {

constexpr double kIterations = 16;  // Assumed for every loop.
constexpr double kGatheredLane = 4;
constexpr double kScatteredLane = 6;
constexpr double kLaneByLane = 5;  // For each operand and result that leaves or enters a vector.
/// A work-item that walks through memory by itself is kind to the caches, and its loop can become a
/// vector loop.
constexpr double kOwnStream = 3;

double cost_of(const Instruction& instruction) {
  if (isa<PHINode, GetElementPtrInst, TruncInst, ZExtInst, SExtInst, FreezeInst, ExtractValueInst>(
          instruction) ||
      primitive_of(&instruction)) {
    return 0;
  }
  if (instruction.isAtomic()) return 40;
  const auto* call = dyn_cast<CallInst>(&instruction);
  if (call != nullptr && external_of(*call->getCalledFunction())) return 80;
  const bool is_slow = (instruction.isIntDivRem() && !isa<Constant>(instruction.getOperand(1))) ||
                       instruction.getOpcode() == Instruction::FDiv ||
                       (call != nullptr && call->getIntrinsicID() == Intrinsic::sqrt);
  return is_slow ? 12 : 1;
}

double total(Function& function, const LoopInfo& loops, function_ref<double(Instruction&)> cost) {
  double sum = 0;
  for (Instruction& instruction : instructions(function))
    sum += cost(instruction) * std::pow(kIterations, loops.getLoopDepth(instruction.getParent()));
  return sum;
}

bool walks_through_memory(Instruction& access, const LoopInfo& loops, ScalarEvolution& evolution) {
  const auto* walk =
      dyn_cast<SCEVAddRecExpr>(evolution.getSCEV(getLoadStorePointerOperand(&access)));
  if (walk == nullptr || walk->getLoop() != loops.getLoopFor(access.getParent())) return false;
  const auto* step = dyn_cast<SCEVConstant>(walk->getStepRecurrence(evolution));
  return step != nullptr && step->getAPInt().abs().ule(64);
}

}  // namespace

double scalar_cost(Function& function) {
  return total(function, LoopInfo(DominatorTree(function)), cost_of);
}

double wide_cost(Function& function, Processor processor, const Divergence& divergence,
                 const Strides& strides) {
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  const TargetLibraryInfoImpl library(function.getParent()->getTargetTriple());
  TargetLibraryInfo functions(library);
  AssumptionCache assumptions(function);
  ScalarEvolution evolution(function, functions, assumptions, dominators, loops);

  const double lanes = lanes_of(processor);
  const auto cost = [&](Instruction& instruction) -> double {
    const double alone = cost_of(instruction);
    if (!divergence.is_divergent(&instruction)) return alone;
    if (Widener::goes_lane_by_lane(instruction, divergence))
      return lanes * (alone + kLaneByLane * std::max(parts_of(instruction.getType()), 1u));
    if (isa<ExtractElementInst, InsertElementInst>(instruction)) return 0;
    if (!isa<LoadInst, StoreInst>(instruction)) {
      const bool is_long = instruction.getType()->getScalarSizeInBits() > 32;
      if (is_long && instruction.isIntDivRem()) return lanes * (alone + 2);
      return alone * (is_long || isa<BranchInst>(instruction) ? 2 : 1);
    }
    const Value* address = getLoadStorePointerOperand(&instruction);
    const double elements = std::max(parts_of(getLoadStoreType(&instruction)), 1u);
    if (!divergence.is_divergent(address)) return kLaneByLane * elements;
    if (WideAccess::is_dense(instruction, strides.of(address))) return 2 * elements * elements;
    return lanes * elements * (isa<LoadInst>(instruction) ? kGatheredLane : kScatteredLane) *
           (walks_through_memory(instruction, loops, evolution) ? kOwnStream : 1);
  };
  return total(function, loops, cost) / lanes;
}

}  // namespace tideline::compiler
