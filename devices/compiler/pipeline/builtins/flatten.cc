#include "devices/compiler/pipeline/builtins/flatten.h"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/Analysis/CallGraph.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/Operator.h>

#include "devices/compiler/pipeline/builtins/builtins.h"
#include "devices/compiler/pipeline/builtins/printf.h"
#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ir/geometry.h"
#include "devices/compiler/pipeline/ir/memory.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"

namespace tideline::compiler {
namespace {

constexpr StringLiteral kTidyUp = "sroa<modify-cfg>,early-cse,instsimplify,simplifycfg";

void refuse_recursion(Module& module) {
  CallGraph graph(module);
  for (auto component = scc_begin(&graph); !component.isAtEnd(); ++component) {
    if (!component.hasCycle()) continue;
    for (const auto& [call, callee] : *component->front()) {
      if (!call || !is_contained(*component, callee)) continue;
      fail_at(*cast<Instruction>(*call), "this call is recursive, which OpenCL C does not allow");
    }
  }
}

/// Keeps an integer division from trapping. It tests only the divisor, since the optimiser may
/// assume that the arithmetic behind the dividend has not overflowed.
void guard_division(BinaryOperator* division) {
  IRBuilder<> builder(division);
  Type* type = division->getType();
  Value* divisor = division->getOperand(1);
  if (!isa<Constant>(divisor)) divisor = builder.CreateFreeze(divisor);
  const unsigned opcode = division->getOpcode();
  Value* one = ConstantInt::get(type, 1);
  Value* is_unsafe = builder.CreateIsNull(divisor);
  Value* sign = one;
  if (opcode == Instruction::SDiv || opcode == Instruction::SRem) {
    Value* negates = builder.CreateICmpEQ(divisor, Constant::getAllOnesValue(type));
    is_unsafe = builder.CreateOr(is_unsafe, negates);
    if (opcode == Instruction::SDiv) sign = builder.CreateSelect(negates, divisor, one);
  }
  Value* result = builder.CreateBinOp(division->getOpcode(), division->getOperand(0),
                                      builder.CreateSelect(is_unsafe, one, divisor));
  replace(division, sign == one ? result : builder.CreateMul(result, sign));
}

/// Where OpenCL C promises some value, LLVM has undefined behaviour or poison.
void define_arithmetic(Function& function) {
  for (Instruction* instruction : all_of_type<Instruction>(function)) {
    IRBuilder<> builder(instruction);
    // Clang has already folded what is wrong with constants alone.
    for (Use& operand : instruction->operands()) {
      auto* constant = dyn_cast<Constant>(operand);
      if (constant != nullptr && !isa<ShuffleVectorInst, InsertElementInst>(instruction) &&
          (isa<PoisonValue>(constant) || constant->containsPoisonElement())) {
        operand = Constant::replaceUndefsWith(
            constant, Constant::getNullValue(constant->getType()->getScalarType()));
      }
    }
    if (instruction->isIntDivRem()) {
      guard_division(cast<BinaryOperator>(instruction));
    } else if (isa<FPToSIInst, FPToUIInst>(instruction)) {
      replace(instruction, builder.CreateFreeze(builder.Insert(instruction->clone())));
    }
  }
}

/// Leaves nothing that would keep a function from being inlined, or that only SPIR knows.
void normalize(Function& function) {
  function.setCallingConv(CallingConv::C);
  if (!function.isIntrinsic())
    function.setAttributes(function.getAttributes().removeFnAttributes(function.getContext()));
  if (function.isDeclaration()) return;
  function.setConvergent();
  function.setDoesNotThrow();
  function.addFnAttr(Attribute::AlwaysInline);
  function.setLinkage(Function::InternalLinkage);
  for (Instruction& instruction : instructions(function)) {
    if (auto* call = dyn_cast<CallInst>(&instruction)) {
      call->setCallingConv(CallingConv::C);
      call->setAttributes(call->getAttributes().removeFnAttributes(function.getContext()));
    }
    // The optimiser leaves the address space of a volatile access alone.
    if (auto* atomic = dyn_cast<AtomicRMWInst>(&instruction)) atomic->setVolatile(false);
    if (auto* atomic = dyn_cast<AtomicCmpXchgInst>(&instruction)) atomic->setVolatile(false);
    if (auto* load = dyn_cast<LoadInst>(&instruction); load != nullptr && load->isAtomic())
      load->setVolatile(false);
    if (auto* store = dyn_cast<StoreInst>(&instruction); store != nullptr && store->isAtomic())
      store->setVolatile(false);
  }
}

/// `to_global`, `to_local` or `to_private`. No device is asked: the host could not tell.
bool resolve_address_space_test(CallInst* call) {
  const StringRef name = call->getCalledFunction()->getName();
  if (name != "__to_global" && name != "__to_local" && name != "__to_private") return false;
  Value* pointer = call->getArgOperand(0);
  const auto origins = origins_of(pointer);
  const unsigned space = origins.front()->getType()->getPointerAddressSpace();
  if (space == kGeneric || any_of(origins, [&](const Value* origin) {
        return origin->getType() != origins.front()->getType();
      })) {
    fail_at(*call, "the address space of this pointer is not known at compile time");
  }
  replace(call, space == call->getType()->getPointerAddressSpace()
                    ? IRBuilder<>(call).CreateAddrSpaceCast(pointer, call->getType())
                    : Constant::getNullValue(call->getType()));
  return true;
}

void check_calls(Function& kernel) {
  for (CallInst* call : all_of_type<CallInst>(kernel)) {
    const Function* callee = call->getCalledFunction();
    if (callee == nullptr) fail_at(*call, "a portable kernel cannot have inline assembly");
    if (callee->isIntrinsic() || primitive_of(call) || external_of(*callee) || is_printf(call) ||
        resolve_address_space_test(call)) {
      continue;
    }
    StringRef symbol = callee->getName();
    symbol.consume_front("__clang_ocl_kern_imp_");
    fail_at(*call, "undefined function '" + demangle(symbol) + "'");
  }
}

void check_variables(Function& kernel) {
  for (const MemoryOperation& operation : memory_operations(kernel)) {
    for (const Value* origin : origins_of(operation.pointer)) {
      const auto* variable = dyn_cast<GlobalVariable>(origin);
      if (variable == nullptr || variable->getAddressSpace() == kLocal) continue;
      if (variable->isDeclaration())
        fail_at(*operation.instruction, "undefined variable '" + variable->getName() + "'");
      if (!operation.is_write) continue;
      fail_at(*operation.instruction,
              "a kernel cannot write to '" + variable->getName() +
                  "', as each device has its own copy of such a variable; use a buffer");
    }
  }
}

/// Gives the built-in functions of `kernel` one variable, as large as any of them asks for.
void allocate_scratch(Function& kernel) {
  unsigned words = 0;
  for (const CallInst* call : calls_of(kernel, Primitive::kScratch))
    words = std::max(words, operand_of(call));
  if (words == 0) return;
  Type* type = ArrayType::get(Type::getInt64Ty(kernel.getContext()), words);
  auto* scratch = new GlobalVariable(*kernel.getParent(), type, false, GlobalValue::InternalLinkage,
                                     UndefValue::get(type), "scratch", nullptr,
                                     GlobalValue::NotThreadLocal, kLocal);
  scratch->setAlignment(Align(8));
  lower_primitive(kernel, Primitive::kScratch, [&](IRBuilderBase&, CallInst*) { return scratch; });
}

/// A struct is read where it lies among the packed arguments.
void pass_structs_in_place(Function& kernel) {
  for (Argument& argument : kernel.args()) {
    if (!argument.hasByValAttr()) continue;
    argument.addAttr(Attribute::getWithDereferenceableBytes(
        kernel.getContext(), argument.getPassPointeeByValueCopySize(kernel.getDataLayout())));
    argument.removeAttr(Attribute::ByVal);
    argument.addAttr(Attribute::NoAlias);
    argument.addAttr(Attribute::ReadOnly);
  }
}

/// Tidying up would delete a constant index beyond a private array, before a bounds check sees it.
/// This passes each such array to `keeper`, a function that is only declared.
void keep_overrun_arrays(Function& kernel, FunctionCallee keeper) {
  const DataLayout& layout = kernel.getDataLayout();
  for (const MemoryOperation& operation : memory_operations(kernel)) {
    APInt offset(layout.getIndexTypeSizeInBits(operation.pointer->getType()), 0);
    auto* const array = dyn_cast<AllocaInst>(operation.pointer->stripAndAccumulateConstantOffsets(
        layout, offset, /*AllowNonInbounds=*/true));
    const auto* const bytes = dyn_cast<ConstantInt>(operation.bytes);
    if (array == nullptr || bytes == nullptr) continue;
    const std::uint64_t size = layout.getTypeAllocSize(array->getAllocatedType());
    if (offset.ugt(size) || bytes->getZExtValue() > size - offset.getZExtValue())
      IRBuilder<>(operation.instruction).CreateCall(keeper, {array});
  }
}

}  // namespace

void flatten(Program& program, Target target, bool checks_bounds) {
  Module& module = *program.module;
  refuse_recursion(module);
  for (Function& function : module) define_arithmetic(function);
  describe_group_use(program);
  link_builtins(module, target);

  describe_primitives(module);
  for (Function& function : module) {
    if (!function.isDeclaration() || !function.getName().starts_with("__tl_")) normalize(function);
    function.setCallingConv(CallingConv::C);
  }
  for (GlobalVariable& variable : module.globals()) {
    if (!variable.isDeclaration() && !variable.hasAppendingLinkage())
      variable.setLinkage(GlobalValue::InternalLinkage);
  }
  for (const Kernel& kernel : program.kernels)
    kernel.function->setLinkage(Function::ExternalLinkage);
  const StringRef after_inlining = checks_bounds ? "mem2reg,instsimplify" : kTidyUp;
  run_passes(
      module,
      ("globaldce,cgscc(inline<only-mandatory>,function(" + after_inlining + ")),globaldce").str());
  FunctionCallee keeper =
      module.getOrInsertFunction("keep.array", Type::getVoidTy(module.getContext()),
                                 PointerType::getUnqual(module.getContext()));

  for (const auto& [function, description] : program.kernels) {
    if (checks_bounds) {
      keep_overrun_arrays(*function, keeper);
      run_passes(*function, kTidyUp);
    }
    apply_required_size(*function, description);
    run_passes(*function, ("infer-spir-spaces," + kTidyUp + ",adce").str());
    for (User* call : to_vector(keeper.getCallee()->users()))
      cast<Instruction>(call)->eraseFromParent();
    check_calls(*function);
    check_variables(*function);
    allocate_scratch(*function);
    pass_structs_in_place(*function);
    simplify_printf(*function, /*keeps_floats=*/target == Target::kSpirv);
  }
  cast<Function>(keeper.getCallee())->eraseFromParent();
  verify(module, "inlining");
}

}  // namespace tideline::compiler
