#include "devices/compiler/pipeline/ptx/lowering.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "devices/compiler/pipeline/builtins/printf.h"
#include "devices/compiler/pipeline/ir/embedded.h"
#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"

TIDELINE_EMBED(libdevice, TIDELINE_LIBDEVICE)

namespace tideline::compiler {
namespace {

/// The architectures whose differences matter here. The driver compiles for any later one.
constexpr unsigned kArchitectures[] = {90, 80, 75, 70, 60};

std::unique_ptr<TargetMachine> machine_for(unsigned architecture) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  const auto* known = find_if(kArchitectures, [&](unsigned one) { return one <= architecture; });
  if (known == std::end(kArchitectures))
    fail("portable kernels need sm_60 or later, and this is sm_" + Twine(architecture));
  return make_machine("nvptx64-nvidia-cuda", "sm_" + std::to_string(*known), "+ptx80");
}

GlobalVariable* dynamic_local_memory(Module& module) {
  constexpr StringLiteral kName = "tideline_local_memory";
  if (GlobalVariable* known = module.getNamedGlobal(kName)) return known;
  auto* memory = new GlobalVariable(module, ArrayType::get(Type::getInt8Ty(module.getContext()), 0),
                                    false, GlobalValue::ExternalLinkage, nullptr, kName, nullptr,
                                    GlobalValue::NotThreadLocal, kLocal);
  memory->setAlignment(Align(LocalArgument::kAlignment));
  return memory;
}

/// CUDA's `vprintf` takes the arguments in a struct.
void lower_printf(CallInst* call) {
  IRBuilder<> builder(call);
  SmallVector<Value*> values;
  for (Value* value : call->args()) {
    values.push_back(value->getType()->isPointerTy()
                         ? builder.CreateAddrSpaceCast(value, builder.getPtrTy())
                         : value);
  }
  const ArrayRef<Value*> arguments = ArrayRef(values).drop_front();
  Value* packed = ConstantPointerNull::get(builder.getPtrTy());
  if (!arguments.empty()) {
    auto* type =
        StructType::get(call->getContext(), map_to_vector(arguments, std::mem_fn(&Value::getType)));
    packed = IRBuilder<>(&call->getFunction()->front().front()).CreateAlloca(type);
    for (unsigned index = 0; index < arguments.size(); ++index)
      builder.CreateStore(arguments[index], builder.CreateStructGEP(type, packed, index));
  }
  const FunctionCallee print = call->getModule()->getOrInsertFunction(
      "vprintf", builder.getInt32Ty(), builder.getPtrTy(), builder.getPtrTy());
  replace(call, builder.CreateCall(print, {values[0], packed}));
}

void insert_fence(IRBuilderBase& builder, StringRef scope) {
  builder.CreateIntrinsic(scope == "block"    ? Intrinsic::nvvm_membar_cta
                          : scope == "device" ? Intrinsic::nvvm_membar_gl
                                              : Intrinsic::nvvm_membar_sys,
                          {});
}

/// An atomic operation is relaxed, and fences give it its order, as every architecture can do.
void lower_atomic(Instruction* atomic) {
  LLVMContext& context = atomic->getContext();
  const SyncScope::ID given = getAtomicSyncScopeID(atomic).value_or(SyncScope::System);
  const StringRef name = context.getSyncScopeName(given).value_or("");
  const StringRef scope = name.empty() || name == "device" ? name : "block";
  setAtomicSyncScopeID(atomic, context.getOrInsertSyncScopeID(scope));
  IRBuilder<> builder(atomic);
  if (isa<FenceInst>(atomic)) {
    insert_fence(builder, scope);
    atomic->eraseFromParent();
    return;
  }

  AtomicOrdering order = AtomicOrdering::Monotonic;
  const auto relax = [&](auto* access) {
    order = access->getOrdering();
    access->setOrdering(AtomicOrdering::Monotonic);
  };
  if (auto* load = dyn_cast<LoadInst>(atomic)) relax(load);
  if (auto* store = dyn_cast<StoreInst>(atomic)) relax(store);
  if (auto* modify = dyn_cast<AtomicRMWInst>(atomic)) relax(modify);
  if (auto* exchange = dyn_cast<AtomicCmpXchgInst>(atomic)) {
    order = exchange->getMergedOrdering();
    exchange->setSuccessOrdering(AtomicOrdering::Monotonic);
    exchange->setFailureOrdering(AtomicOrdering::Monotonic);
  }
  if (isReleaseOrStronger(order)) insert_fence(builder, scope);
  builder.SetInsertPoint(atomic->getNextNode());
  if (isAcquireOrStronger(order) && !isa<StoreInst>(atomic)) insert_fence(builder, scope);
}

void link_libdevice(Module& module) {
  bool is_needed = false;
  for (Function& function : module) {
    const std::optional<External> external = external_of(function);
    if (!external) continue;
    function.setName(("__nv_" + external->name + (external->type == "float" ? "f" : "")).str());
    is_needed = true;
  }
  if (!is_needed) return;
  std::unique_ptr<Module> library = load_bitcode(libdevice(), module.getContext());
  link_needed(module, std::move(library));
}

}  // namespace

std::string generate_ptx(Module& module, unsigned architecture) {
  const std::unique_ptr<TargetMachine> machine = machine_for(architecture);
  retarget(module, *machine);
  for (Function& function : module) {
    lower_primitive(function, Primitive::kLocalMemory,
                    [&](IRBuilderBase&, CallInst*) { return dynamic_local_memory(module); });
    for (Instruction* instruction : all_of_type<Instruction>(function)) {
      if (is_printf(instruction)) {
        lower_printf(cast<CallInst>(instruction));
      } else if (instruction->isAtomic()) {
        lower_atomic(instruction);
      }
    }
  }
  link_libdevice(module);
  for (Function& function : module) {
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
    if (!function.isDeclaration() && function.getCallingConv() != CallingConv::PTX_Kernel)
      function.setLinkage(Function::InternalLinkage);
  }
  // Loops are unrolled as nvcc does it: four times here, which the driver's compiler takes further.
  const char* const options[] = {"tideline-compiler", "-unroll-partial-threshold=200",
                                 "-unroll-max-count=4"};
  cl::ParseCommandLineOptions(std::size(options), options);
  run_passes(module, "globaldce,default<O3>", machine.get());
  return generate_code(module, *machine, CodeGenFileType::AssemblyFile);
}

}  // namespace tideline::compiler
