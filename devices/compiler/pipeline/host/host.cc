#include "devices/compiler/pipeline/host/host.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include "devices/compiler/pipeline/host/group_loops.h"
#include "devices/compiler/pipeline/host/linker.h"
#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"
#include "devices/compiler/pipeline/simd/host_maths.h"

namespace tideline::compiler {
namespace {

/// The work-items' code was simplified before it went into loops, so this does less than -O3.
constexpr StringLiteral kLoopPasses =
    "early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,loop-mssa(licm),gvn,"
    "instcombine<no-verify-fixpoint>,jump-threading,simplifycfg,loop-mssa(licm),loop-vectorize,"
    "instcombine<no-verify-fixpoint>,loop-unroll<O2>,sink,adce,simplifycfg";

std::unique_ptr<TargetMachine> machine_for(Processor processor) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  constexpr const char* kLevels[] = {"x86-64", "x86-64-v3", "x86-64-v4"};
  return make_machine("x86_64-unknown-linux-gnu", kLevels[static_cast<int>(processor)], "");
}

/// An `int` that holds a global id is opaque to the optimiser, which thus keeps the arithmetic on
/// it narrow, with its promise not to overflow. Strides are proved from that.
void narrow_global_ids(Function& kernel) {
  for (TruncInst* cut : all_of_type<TruncInst>(kernel)) {
    const Value* id = cut->getOperand(0);
    if (primitive_of(id) != Primitive::kGlobalId || operand_of(id) != 0 ||
        !cut->getType()->isIntegerTy(32))
      continue;
    IRBuilder<> builder(cut);
    replace(cut, call_primitive(builder, Primitive::kNarrowGlobalId));
  }
}

/// Wrapped memory need not be aligned for vectors, and the processor gains nothing if it is.
void forget_alignment(Function& kernel) {
  for (Instruction& instruction : instructions(kernel)) {
    if (isa<LoadInst, StoreInst>(instruction) && !instruction.isAtomic())
      setLoadStoreAlignment(&instruction, std::min(getLoadStoreAlignment(&instruction), Align(8)));
    if (auto* block = dyn_cast<MemIntrinsic>(&instruction)) block->setDestAlignment(Align(1));
    if (auto* copy = dyn_cast<MemTransferInst>(&instruction)) copy->setSourceAlignment(Align(1));
  }
  for (Argument& argument : kernel.args()) argument.removeAttr(Attribute::Alignment);
}

void simplify(Function& kernel, TargetMachine& machine) {
  narrow_global_ids(kernel);
  forget_alignment(kernel);
  // Each copy of a barrier would start a region.
  for (CallInst* barrier : calls_of(kernel, Primitive::kBarrier)) barrier->setCannotDuplicate();
  run_passes(kernel, "simplify,infer-spir-spaces", &machine);
  for (UnreachableInst* end : all_of_type<UnreachableInst>(kernel))
    replace(end, IRBuilder<>(end).CreateRetVoid());
}

/// A group stays on one thread, so the processor need not help with what only the group sees.
void lower_atomics(Function& entry) {
  const SyncScope::ID device = entry.getContext().getOrInsertSyncScopeID("device");
  for (Instruction* instruction : all_of_type<Instruction>(entry)) {
    if (!instruction->isAtomic()) continue;
    if (auto* fence = dyn_cast<FenceInst>(instruction)) {
      const bool is_wide =
          fence->getSyncScopeID() == device || fence->getSyncScopeID() == SyncScope::System;
      fence->setSyncScopeID(is_wide ? SyncScope::System : SyncScope::SingleThread);
      continue;
    }
    setAtomicSyncScopeID(instruction, SyncScope::System);
    if (auto* modify = dyn_cast<AtomicRMWInst>(instruction);
        modify != nullptr && modify->getPointerAddressSpace() == kLocal)
      lowerAtomicRMWInst(modify);
    else if (auto* exchange = dyn_cast<AtomicCmpXchgInst>(instruction);
             exchange != nullptr && exchange->getPointerAddressSpace() == kLocal)
      lowerAtomicCmpXchgInst(exchange);
  }
}

}  // namespace

HostCode compile_for_host(Program& program, Processor processor) {
  Module& module = *program.module;
  const std::unique_ptr<TargetMachine> machine = machine_for(processor);
  retarget(module, *machine);
  HostCode code;
  std::vector<std::string> entries;
  for (Kernel& kernel : program.kernels) {
    simplify(*kernel.function, *machine);
    Workspace workspace(*kernel.function, kernel.description.name);
    const Regions regions = cut_at_barriers(*kernel.function, workspace);
    code.kernels.push_back(workspace.describe(
        regions.functions.size() == 1 ? std::optional(lanes_of(processor)) : std::nullopt));
    build_group_loops(kernel, regions, workspace, processor);
    lower_atomics(*kernel.function);
    entries.push_back(kernel.function->getName().str());
  }
  verify(module, "building the loops");
  run_passes(module, "globaldce");
  bind_host_maths(module, processor);
  run_passes(module, ("function(" + kLoopPasses + ")").str(), machine.get());
  link_object(generate_code(module, *machine, CodeGenFileType::ObjectFile), entries, code);
  return code;
}

}  // namespace tideline::compiler
