#include "devices/compiler/pipeline/ptx/resident.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "devices/compiler/pipeline/ir/embedded.h"
#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"
#include "devices/compiler/pipeline/ptx/lowering.h"
#include "devices/compiler/pipeline/ptx/ptx.h"

TIDELINE_EMBED(lane_bitcode, TIDELINE_LANE)

namespace tideline::compiler {
namespace {

/// Links one kernel into `lane`, with all that it needs, and keeps its names from any other's.
Function* link_kernel(Module& lane, StringRef bitcode, const std::string& name) {
  const std::string symbol = kBodyPrefix.str() + name;
  LLVMContext& context = lane.getContext();
  lane.getOrInsertFunction(symbol, Type::getVoidTy(context), PointerType::get(context, 0));
  link_needed(lane, load_bitcode(bitcode, context));
  Function* body = lane.getFunction(symbol);
  if (body->isDeclaration()) fail("internal error: a module has no kernel " + name);
  body->setName("kernel");
  body->setLinkage(Function::InternalLinkage);
  return body;
}

/// lane.cu has a function for each of these primitives.
void lower_to_lane(Function& dispatch) {
  for (const auto& [primitive, name] : {std::pair(Primitive::kThreadId, "tideline_thread_id"),
                                        std::pair(Primitive::kBlockId, "tideline_block_id"),
                                        std::pair(Primitive::kBlockSize, "tideline_block_size"),
                                        std::pair(Primitive::kBlockCount, "tideline_block_count"),
                                        std::pair(Primitive::kBarrier, "tideline_barrier")}) {
    for (CallInst* call : calls_of(dispatch, primitive))
      call->setCalledFunction(dispatch.getParent()->getFunction(name));
  }
}

/// `solo` runs one group, which is a row of as many threads as its last argument says.
void lower_to_solo(Function& solo) {
  assume_whole_launch(solo);
  const auto lower = [&](Primitive primitive, std::uint64_t usual,
                         function_ref<Value*(IRBuilderBase&)> along_row = nullptr) {
    lower_primitive(solo, primitive, [&](IRBuilderBase& builder, CallInst* call) {
      return along_row && operand_of(call) == 0
                 ? builder.CreateZExt(along_row(builder), builder.getInt64Ty())
                 : builder.getInt64(usual);
    });
  };
  lower(Primitive::kBlockId, 0);
  lower(Primitive::kBlockCount, 1);
  lower(Primitive::kBlockSize, 1, [&](IRBuilderBase&) { return solo.getArg(2); });
  lower(Primitive::kThreadId, 0, [](IRBuilderBase& builder) {
    return builder.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  });
}

/// Defines a function of lane.cu that runs the body which its first argument names, on its second.
/// Some `bodies` may be null.
void define_dispatch(Function& dispatch, ArrayRef<Function*> bodies) {
  LLVMContext& context = dispatch.getContext();
  BasicBlock* entry = BasicBlock::Create(context, "", &dispatch);
  BasicBlock* end = BasicBlock::Create(context, "", &dispatch);
  ReturnInst::Create(context, end);
  IRBuilder<> builder(entry);
  SwitchInst* choice = builder.CreateSwitch(dispatch.getArg(0), end);
  for (const auto [index, body] : enumerate(bodies)) {
    if (body == nullptr) continue;
    builder.SetInsertPoint(BasicBlock::Create(context, "", &dispatch));
    choice->addCase(builder.getInt32(static_cast<std::uint32_t>(index)), builder.GetInsertBlock());
    CallInst* call = builder.CreateCall(body, {dispatch.getArg(1)});
    builder.CreateBr(end);
    inline_call(call);
  }
}

void define_has_barriers(Function& function, ArrayRef<Function*> bodies) {
  IRBuilder<> builder(BasicBlock::Create(function.getContext(), "", &function));
  Value* result = builder.getFalse();
  for (const auto [index, body] : enumerate(bodies)) {
    if (calls_of(*body, Primitive::kBarrier).empty()) continue;
    Value* number = builder.getInt32(static_cast<std::uint32_t>(index));
    result = builder.CreateOr(result, builder.CreateICmpEQ(function.getArg(0), number));
  }
  builder.CreateRet(result);
}

}  // namespace

std::string compile_resident(const Request& request, LLVMContext& context) {
  const std::unique_ptr<Module> lane = load_bitcode(lane_bitcode(), context);
  if (Error error = lane->materializeAll()) fail("internal error: " + toString(std::move(error)));
  lane->getFunction(kResidentEntry)->addFnAttr("nvvm.maxntid", std::to_string(request.threads));

  std::vector<Function*> bodies;
  bodies.reserve(request.kernels.size());
  for (const ResidentKernel& kernel : request.kernels)
    bodies.push_back(link_kernel(*lane, request.modules.at(kernel.module), kernel.name));
  define_has_barriers(*lane->getFunction("tideline_has_barriers"), bodies);

  Function& dispatch = *lane->getFunction("tideline_dispatch");
  define_dispatch(dispatch, bodies);
  lower_to_lane(dispatch);

  Function& solo = *lane->getFunction("tideline_dispatch_solo");
  define_dispatch(solo, map_to_vector(bodies, [](Function* body) {
                    return body->hasFnAttribute(kBriefAttribute) ? body : nullptr;
                  }));
  lower_to_solo(solo);
  for (Function* body : bodies) body->eraseFromParent();

  for (Function& function : *lane) {
    if (!function.isDeclaration() && function.getName() != StringRef(kResidentEntry))
      function.addFnAttr(Attribute::AlwaysInline);
  }
  return generate_ptx(*lane, request.architecture);
}

}  // namespace tideline::compiler
