#include "devices/compiler/pipeline/ptx/resident.h"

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
void lower_to_lane(Function& body) {
  for (const auto& [primitive, name] : {std::pair(Primitive::kThreadId, "tideline_thread_id"),
                                        std::pair(Primitive::kBlockId, "tideline_block_id"),
                                        std::pair(Primitive::kBlockSize, "tideline_block_size"),
                                        std::pair(Primitive::kBlockCount, "tideline_block_count"),
                                        std::pair(Primitive::kBarrier, "tideline_barrier")}) {
    for (CallInst* call : calls_of(body, primitive))
      call->setCalledFunction(body.getParent()->getFunction(name));
  }
}

}  // namespace

std::string compile_resident(const Request& request, LLVMContext& context) {
  const std::unique_ptr<Module> lane = load_bitcode(lane_bitcode(), context);
  if (Error error = lane->materializeAll()) fail("internal error: " + toString(std::move(error)));
  lane->getFunction(kResidentEntry)->addFnAttr("nvvm.maxntid", std::to_string(request.threads));

  Function* dispatch = lane->getFunction("tideline_dispatch");
  BasicBlock* entry = BasicBlock::Create(context, "", dispatch);
  BasicBlock* end = BasicBlock::Create(context, "", dispatch);
  ReturnInst::Create(context, end);
  IRBuilder<> builder(entry);
  SwitchInst* choice = builder.CreateSwitch(dispatch->getArg(0), end);
  for (const ResidentKernel& kernel : request.kernels) {
    Function* body = link_kernel(*lane, request.modules.at(kernel.module), kernel.name);
    lower_to_lane(*body);
    builder.SetInsertPoint(BasicBlock::Create(context, "", dispatch));
    choice->addCase(builder.getInt32(choice->getNumCases()), builder.GetInsertBlock());
    builder.CreateCall(body, {dispatch->getArg(1)});
    builder.CreateBr(end);
  }
  for (Function& function : *lane) {
    if (!function.isDeclaration() && function.getName() != StringRef(kResidentEntry))
      function.addFnAttr(Attribute::AlwaysInline);
  }
  return generate_ptx(*lane, request.architecture);
}

}  // namespace tideline::compiler
