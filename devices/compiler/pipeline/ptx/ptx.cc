#include "devices/compiler/pipeline/ptx/ptx.h"

#include <llvm/Analysis/CFG.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "devices/compiler/pipeline/ir/arguments.h"
#include "devices/compiler/pipeline/ir/geometry.h"
#include "devices/compiler/pipeline/ir/memory.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"
#include "devices/compiler/pipeline/ptx/address_spaces.h"
#include "devices/compiler/pipeline/ptx/lowering.h"

namespace tideline::compiler {
namespace {

/// Marks the loads of memory that nothing writes during a launch.
constexpr StringLiteral kReadOnlyMark = "tideline.read_only";

/// Marks the loads of the implicit arguments that are 0 in a whole launch.
constexpr StringLiteral kZeroIfWholeMark = "tideline.zero_if_whole";

/// One warp runs so many in about the time that a dependency between two blocks takes.
constexpr unsigned kMostBriefInstructions = 100;

constexpr unsigned kFirstWithProgrammaticEdges = 90;

void mark_read_only_loads(const Kernel& kernel) {
  const auto is_read_only = [&](const Value* origin) {
    const auto* argument = dyn_cast<Argument>(origin);
    return argument != nullptr && argument->hasNoAliasAttr() &&
           kernel.description.parameters[argument->getArgNo()].kind ==
               ParameterDescription::Kind::kPointer &&
           !kernel.description.summary.may_write(argument->getArgNo());
  };
  for (LoadInst* load : all_of_type<LoadInst>(*kernel.function)) {
    if (load->isSimple() && all_of(origins_of(load->getPointerOperand()), is_read_only))
      load->setMetadata(kReadOnlyMark, MDNode::get(load->getContext(), {}));
  }
}

bool is_brief(Function& function) {
  SmallVector<std::pair<const BasicBlock*, const BasicBlock*>> loops;
  FindFunctionBackedges(function, loops);
  const auto is_quick = [](const CallInst* call) {
    const std::optional<Primitive> primitive = primitive_of(call);
    return primitive ? primitive != Primitive::kBarrier
                     : isa<IntrinsicInst>(call) && !isa<MemIntrinsic>(call);
  };
  return loops.empty() && function.getInstructionCount() <= kMostBriefInstructions &&
         all_of(all_of_type<CallInst>(function), is_quick);
}

/// Puts the implicit arguments that a whole launch needs before the others.
void lay_out_for_whole_launch(Function& body, KernelDescription& kernel) {
  run_passes(body, "dce");
  for (const CallInst* call : calls_of(body, Primitive::kImplicit)) {
    const ImplicitArgument argument{static_cast<ImplicitArgument::Kind>(operand_of(call, 0)),
                                    operand_of(call, 1)};
    if (!argument.is_zero_if_whole()) add_implicit(kernel, argument.kind, argument.index);
  }
}

/// How many of the packed bytes a whole launch needs. Each further word slows a CUDA Graph.
std::uint32_t whole_launch_bytes(const KernelDescription& kernel) {
  std::uint32_t bytes = kernel.argument_bytes;
  for (const ImplicitArgument& argument : reverse(kernel.implicit)) {
    if (!argument.is_zero_if_whole() || argument.offset == 0) break;
    bytes = argument.offset;
  }
  return bytes;
}

void mark_zero_if_whole(Function& body, const KernelDescription& kernel) {
  for (LoadInst* load : all_of_type<LoadInst>(body)) {
    APInt offset(64, 0);
    const Value* base = load->getPointerOperand()->stripAndAccumulateConstantOffsets(
        body.getDataLayout(), offset, /*AllowNonInbounds=*/true);
    const auto is_loaded = [&](const ImplicitArgument& argument) {
      return argument.is_zero_if_whole() && offset == argument.offset;
    };
    if (base == body.getArg(0) && any_of(kernel.implicit, is_loaded))
      load->setMetadata(kZeroIfWholeMark, MDNode::get(load->getContext(), {}));
  }
}

Function* make_function(Module& module, const Twine& name) {
  IRBuilder<> builder(module.getContext());
  Function* function =
      Function::Create(FunctionType::get(builder.getVoidTy(), {builder.getPtrTy()}, false),
                       Function::ExternalLinkage, name, module);
  function->setConvergent();
  function->setDoesNotThrow();
  builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", function));
  builder.CreateRetVoid();
  return function;
}

/// Replaces the kernel's function with one that takes its packed arguments.
void make_body(Kernel& kernel) {
  mark_read_only_loads(kernel);
  kernel.description.is_brief = is_brief(*kernel.function);
  Function* body =
      make_function(*kernel.function->getParent(), kBodyPrefix + kernel.description.name);
  IRBuilder<> builder(&body->front().front());
  inline_call(
      builder.CreateCall(kernel.function, load_arguments(builder, kernel, body->getArg(0))));
  std::exchange(kernel.function, body)->eraseFromParent();
  lower_geometry_with_guard(*body, kernel.description, /*has_shortcut=*/true);
  lay_out_for_whole_launch(*body, kernel.description);
  load_implicit(*body, kernel.description, body->getArg(0));
  mark_zero_if_whole(*body, kernel.description);
  if (kernel.description.is_brief) body->addFnAttr(kBriefAttribute);
}

void lower_blocks(Function& entry) {
  const auto read = [&](Primitive primitive, std::array<Intrinsic::ID, 3> registers) {
    lower_primitive(entry, primitive, [&](IRBuilderBase& builder, CallInst* call) {
      return builder.CreateZExt(builder.CreateIntrinsic(registers[operand_of(call)], {}),
                                builder.getInt64Ty());
    });
  };
  using namespace Intrinsic;
  read(Primitive::kThreadId,
       {nvvm_read_ptx_sreg_tid_x, nvvm_read_ptx_sreg_tid_y, nvvm_read_ptx_sreg_tid_z});
  read(Primitive::kBlockId,
       {nvvm_read_ptx_sreg_ctaid_x, nvvm_read_ptx_sreg_ctaid_y, nvvm_read_ptx_sreg_ctaid_z});
  read(Primitive::kBlockSize,
       {nvvm_read_ptx_sreg_ntid_x, nvvm_read_ptx_sreg_ntid_y, nvvm_read_ptx_sreg_ntid_z});
  read(Primitive::kBlockCount,
       {nvvm_read_ptx_sreg_nctaid_x, nvvm_read_ptx_sreg_nctaid_y, nvvm_read_ptx_sreg_nctaid_z});
  lower_primitive(entry, Primitive::kBarrier, [](IRBuilderBase& builder, CallInst*) {
    return builder.CreateIntrinsic(nvvm_barrier_cta_sync_aligned_all, {}, {builder.getInt32(0)});
  });
}

/// An early entry point may start while the kernel before it runs, and waits for all of that. If it
/// has one block, it then lets the next kernel start early. With more, the next kernel's blocks
/// would be placed badly, around those that are still there. Each case has its own wait, so that
/// the driver's compiler cannot move the test behind it, where it would delay each link of a chain.
constexpr StringLiteral kEarlyStart = R"({
  .reg .u32 blocks, more;
  .reg .pred is_alone;
  mov.u32 blocks, %nctaid.x;
  mov.u32 more, %nctaid.y;
  or.b32 blocks, blocks, more;
  mov.u32 more, %nctaid.z;
  or.b32 blocks, blocks, more;
  setp.eq.u32 is_alone, blocks, 1;
  @is_alone griddepcontrol.wait;
  @is_alone griddepcontrol.launch_dependents;
  @!is_alone griddepcontrol.wait;
  })";

/// Only the early entry point has `kEarlyStart`, as that slows the start of each block.
void make_entry(Function& body, const KernelDescription& kernel, std::string_view prefix) {
  const bool is_early = prefix == kEarlyEntryPrefix;
  const bool is_whole = prefix != kEntryPrefix;
  LLVMContext& context = body.getContext();
  Function* entry = make_function(*body.getParent(), Twine(prefix) + kernel.name);
  entry->setCallingConv(CallingConv::PTX_Kernel);
  const std::uint32_t bytes = is_whole ? whole_launch_bytes(kernel) : kernel.argument_bytes;
  entry->addParamAttr(
      0, Attribute::getWithByValType(context, ArrayType::get(Type::getInt8Ty(context), bytes)));
  entry->addParamAttr(0, Attribute::getWithAlignment(context, Align(16)));
  const auto& [x, y, z] = kernel.required_group_size;
  if (x != 0) entry->addFnAttr("nvvm.maxntid", std::to_string(std::uint64_t{x} * y * z));

  IRBuilder<> builder(&entry->front().front());
  if (is_early) {
    builder.CreateCall(InlineAsm::get(FunctionType::get(builder.getVoidTy(), false), kEarlyStart,
                                      "~{memory}", /*hasSideEffects=*/true));
  }
  inline_call(builder.CreateCall(&body, {entry->getArg(0)}));
  if (is_whole) assume_whole_launch(*entry);
  lower_blocks(*entry);
  if (is_early) return;
  // Invariant loads go through the read-only cache, which neither a programmatic edge nor the
  // timelines of a resident kernel would refresh.
  for (LoadInst* load : all_of_type<LoadInst>(*entry)) {
    if (MDNode* mark = load->getMetadata(kReadOnlyMark))
      load->setMetadata(LLVMContext::MD_invariant_load, mark);
  }
}

}  // namespace

void assume_whole_launch(Function& function) {
  for (LoadInst* load : all_of_type<LoadInst>(function)) {
    if (load->hasMetadata(kZeroIfWholeMark)) replace(load, Constant::getNullValue(load->getType()));
  }
}

void compile_to_ptx(Program& program, unsigned architecture, Response& response) {
  for (Kernel& kernel : program.kernels) make_body(kernel);
  const std::unique_ptr<Module> module = with_nvptx_address_spaces(*program.module);
  raw_string_ostream bitcode(response.module);
  WriteBitcodeToFile(*module, bitcode);

  for (const Kernel& kernel : program.kernels) {
    Function* body = module->getFunction(kernel.function->getName());
    make_entry(*body, kernel.description, kEntryPrefix);
    // Where groups are always whole, there is no branch to spare.
    if (!kernel.description.needs_whole_groups)
      make_entry(*body, kernel.description, kWholeEntryPrefix);
    if (architecture >= kFirstWithProgrammaticEdges)
      make_entry(*body, kernel.description, kEarlyEntryPrefix);
    body->eraseFromParent();
  }
  response.code = generate_ptx(*module, architecture);
}

}  // namespace tideline::compiler
