#include "devices/compiler/pipeline/spirv/spirv.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>
#include <llvm/Transforms/Utils/LowerMemIntrinsics.h>

#include "devices/compiler/format/protocol.h"
#include "devices/compiler/pipeline/ir/arguments.h"
#include "devices/compiler/pipeline/ir/geometry.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/spirv/kernel_writer.h"

namespace tideline::compiler {
namespace {

bool is_native(const AtomicRMWInst& atomic, std::uint8_t float_atomics) {
  if (!atomic.isFloatingPointOperation()) return true;
  const bool is_double = atomic.getType()->isDoubleTy();
  const bool adds = atomic.getOperation() == AtomicRMWInst::FAdd;
  const FloatAtomics needed =
      adds ? (is_double ? kAddDouble : kAddFloat) : (is_double ? kMinMaxDouble : kMinMaxFloat);
  return (float_atomics & needed) != 0;
}

void expand_as_loop(AtomicRMWInst* atomic) {
  BasicBlock* before = atomic->getParent();
  BasicBlock* after = before->splitBasicBlock(atomic);
  BasicBlock* loop = BasicBlock::Create(atomic->getContext(), "", before->getParent(), after);
  before->getTerminator()->setSuccessor(0, loop);
  IRBuilder<> builder(before->getTerminator());
  Type* word = builder.getIntNTy(atomic->getType()->getScalarSizeInBits());
  LoadInst* first =
      builder.CreateAlignedLoad(word, atomic->getPointerOperand(), atomic->getAlign());
  first->setAtomic(AtomicOrdering::Monotonic, atomic->getSyncScopeID());

  builder.SetInsertPoint(loop);
  PHINode* expected = builder.CreatePHI(word, 2);
  Value* old = builder.CreateBitCast(expected, atomic->getType());
  Value* wanted =
      buildAtomicRMWValue(atomic->getOperation(), builder, old, atomic->getValOperand());
  Value* outcome = builder.CreateAtomicCmpXchg(atomic->getPointerOperand(), expected,
                                               builder.CreateBitCast(wanted, word),
                                               atomic->getAlign(), atomic->getOrdering(),
                                               AtomicOrdering::Monotonic, atomic->getSyncScopeID());
  expected->addIncoming(first, before);
  expected->addIncoming(builder.CreateExtractValue(outcome, 0), loop);
  builder.CreateCondBr(builder.CreateExtractValue(outcome, 1), after, loop);
  replace(atomic, old);
}

void expand_constant_expressions(Function& function) {
  SetVector<Constant*> constants;
  for (Instruction& instruction : instructions(function)) {
    for (Value* operand : instruction.operands()) {
      if (auto* expression = dyn_cast<ConstantExpr>(operand)) constants.insert(expression);
    }
  }
  convertUsersOfConstantsToInstructions(constants.getArrayRef(), &function,
                                        /*RemoveDeadConstants=*/true, /*IncludeSelf=*/true);
}

/// Leaves only what the writer has instructions for.
void legalize(Function& function, std::uint8_t float_atomics) {
  for (AtomicRMWInst* atomic : all_of_type<AtomicRMWInst>(function)) {
    if (!is_native(*atomic, float_atomics)) expand_as_loop(atomic);
  }
  const TargetTransformInfo target(function.getDataLayout());
  for (MemIntrinsic* block : all_of_type<MemIntrinsic>(function)) {
    if (auto* fill = dyn_cast<MemSetInst>(block)) {
      expandMemSetAsLoop(fill);
      fill->eraseFromParent();
    } else if (auto* move = dyn_cast<MemMoveInst>(block);
               move != nullptr && expandMemMoveAsLoop(move, target)) {
      move->eraseFromParent();
    }
  }
  // PoCL merges the reads of different branches into one with a variable axis, and cannot link
  // that.
  hoist_block_primitives(function);
  run_passes(function, "early-cse,instsimplify,simplifycfg,lower-switch,unreachableblockelim");
  expand_constant_expressions(function);
}

bool needs_doubles(const Kernel& kernel) {
  ModuleBuilder trial;
  Variables variables(trial);
  write_kernel(kernel, trial, variables);
  return trial.needs(spv::CapabilityFloat64);
}

}  // namespace

std::string compile_to_spirv(Program& program, std::uint8_t float_atomics, bool has_doubles) {
  ModuleBuilder module;
  Variables variables(module);
  for (Kernel& kernel : program.kernels) {
    KernelDescription& description = kernel.description;
    if (!description.is_collective) {
      // After a shortcut, PoCL would take the kernel's loops for ones that all work-items run.
      lower_geometry_with_guard(*kernel.function, description, /*has_shortcut=*/false);
    } else {
      // No work-item may return before a barrier here. So the library launches the short groups of
      // such a kernel by themselves, and this argument tells it their sizes.
      lower_geometry(*kernel.function, description);
      if (!description.needs_whole_groups)
        add_implicit(description, ImplicitArgument::Kind::kLastGroupSizes, 0);
    }
    legalize(*kernel.function, float_atomics);
    lay_out_implicit(*kernel.function, description);
    if (has_doubles || !needs_doubles(kernel)) write_kernel(kernel, module, variables);
  }
  return module.finish();
}

}  // namespace tideline::compiler
