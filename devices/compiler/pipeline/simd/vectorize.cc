#include "devices/compiler/pipeline/simd/vectorize.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "devices/compiler/pipeline/builtins/printf.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/simd/host_maths.h"
#include "devices/compiler/pipeline/simd/linearizer.h"
#include "devices/compiler/pipeline/simd/profitability.h"

namespace tideline::compiler {
namespace {

/// Larger functions stay scalar, which bounds the compile time and the depth of the recursion.
constexpr std::size_t kMostInstructions = 20000;
constexpr std::size_t kMostBlocks = 1000;

/// Whether the loop may wait for another work-item, as to take a lock.
bool may_wait(const Loop* loop) {
  return any_of(loop->blocks(), [](const BasicBlock* block) {
    return any_of(*block, [](const Instruction& instruction) {
      return (instruction.isAtomic() || instruction.isVolatile()) && !instruction.use_empty();
    });
  });
}

bool is_suitable(Function& function) {
  if (function.size() > kMostBlocks || function.getInstructionCount() > kMostInstructions)
    return false;
  const LoopInfo loops{DominatorTree(function)};
  ReversePostOrderTraversal<const Function*> blocks(&function);
  // Lines that a work-item prints stay together.
  return !containsIrreducibleCFG<const BasicBlock*>(blocks, loops) && none_of(loops, may_wait) &&
         none_of(instructions(function), [](const Instruction& one) { return is_printf(&one); });
}

Function* build_wide(Function& function, Processor processor, const Divergence& divergence,
                     const Strides& strides) {
  LaneBuilder builder(function.getContext(), processor);
  SmallVector<Type*> types(function.getFunctionType()->params());
  types.push_back(builder.widen(builder.getInt1Ty()));
  Function* wide = Function::Create(FunctionType::get(builder.getVoidTy(), types, false),
                                    Function::InternalLinkage, "wide", function.getParent());
  wide->addFnAttrs(AttrBuilder(function.getContext(), function.getAttributes().getFnAttrs()));
  builder.SetInsertPoint(BasicBlock::Create(function.getContext(), "", wide));

  Widener widener(builder, divergence, strides);
  for (auto [original, argument] : zip(function.args(), wide->args()))
    widener.define_scalar(&original, &argument);
  Linearizer(function, builder, widener, divergence).build(std::prev(wide->arg_end()));
  builder.CreateRetVoid();
  run_passes(*wide, "sroa<modify-cfg>,instsimplify,adce,jump-threading,simplifycfg,instsimplify");
  return wide;
}

}  // namespace

Function* vectorize(Function& function, Processor processor) {
  if (lanes_of(processor) == 1 || !is_suitable(function)) return nullptr;
  ValueToValueMapTy copies;
  Function* prepared = CloneFunction(&function, copies);
  const scope_exit discard([&] { prepared->eraseFromParent(); });
  run_passes(*prepared,
             "scalarizer,early-cse,adce,lower-switch,unreachableblockelim,loop-simplify,lcssa");
  if (!is_suitable(*prepared)) return nullptr;

  const Divergence divergence(*prepared, Divergence::Among::kLanes);
  const Strides strides(*prepared, divergence);
  if (wide_cost(*prepared, processor, divergence, strides) >= scalar_cost(function)) return nullptr;
  return build_wide(*prepared, processor, divergence, strides);
}

}  // namespace tideline::compiler
