#include "devices/compiler/pipeline/host/group_loops.h"

#include <array>
#include <cstddef>

#include <llvm/IR/MDBuilder.h>

#include "devices/compiler/pipeline/ir/arguments.h"
#include "devices/compiler/pipeline/ir/geometry.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"
#include "devices/compiler/pipeline/simd/lanes.h"
#include "devices/compiler/pipeline/simd/vectorize.h"

namespace tideline::compiler {
namespace {

/// Rows that are narrower than this would leave too many lanes idle.
constexpr std::uint64_t kLeastVectorRow = 4;

/// The parameters of a `HostEntry`.
enum EntryParameter : unsigned { kArguments, kGrid, kFirst, kLast, kWorkspace, kLocalMemory };

using PerAxis = std::array<Value*, 3>;

class GroupLoopBuilder {
 public:
  GroupLoopBuilder(Kernel& kernel, const Regions& regions, const Workspace& workspace,
                   Processor processor)
      : kernel_(kernel),
        regions_(regions),
        workspace_(workspace),
        builder_(kernel.function->getContext(), processor) {}

  Function* build() {
    create_entry();
    PerAxis group{};
    Value* rest = entry_->getArg(kFirst);
    for (unsigned axis = 0; axis < 3; ++axis) {
      counts_[axis] = load_grid(offsetof(HostGrid, groups), axis, std::uint64_t{1} << 32);
      block_sizes_[axis] = load_grid(offsetof(HostGrid, group_size), axis, kMaxHostGroupSize + 1);
      group[axis] = axis == 2 ? rest : builder_.CreateURem(rest, counts_[axis]);
      rest = builder_.CreateUDiv(rest, counts_[axis]);
    }
    loop_over_groups(group);
    builder_.CreateRetVoid();
    bind_primitives();
    return entry_;
  }

 private:
  void create_entry() {
    Type* pointer = builder_.getPtrTy();
    Type* size = builder_.getInt64Ty();
    Type* type[] = {pointer, pointer, size, size, pointer, builder_.getPtrTy(kLocal)};
    entry_ = Function::Create(FunctionType::get(builder_.getVoidTy(), type, false),
                              Function::ExternalLinkage, "entry", kernel_.function->getParent());
    entry_->setDoesNotThrow();
    entry_->addFnAttr("probe-stack", "inline-asm");
    for (const unsigned parameter : {kArguments, kGrid, kWorkspace, kLocalMemory})
      entry_->addParamAttr(parameter, Attribute::NoAlias);
    entry_->addParamAttr(kArguments, Attribute::ReadOnly);
    entry_->addDereferenceableParamAttr(kArguments, kernel_.description.argument_bytes);
    builder_.SetInsertPoint(BasicBlock::Create(entry_->getContext(), "", entry_));
    for (AllocaInst** uniforms : {&uniform_in_, &uniform_out_}) {
      *uniforms =
          builder_.CreateAlloca(ArrayType::get(builder_.getInt8Ty(), regions_.uniform_bytes));
      (*uniforms)->setAlignment(Align(128));
    }
    arguments_ = load_arguments(builder_, kernel_, entry_->getArg(kArguments));
  }

  Value* load_grid(std::size_t member, unsigned axis, std::uint64_t end) {
    Value* address =
        builder_.CreateConstGEP1_64(builder_.getInt8Ty(), entry_->getArg(kGrid), member + 8 * axis);
    LoadInst* load = builder_.CreateLoad(builder_.getInt64Ty(), address);
    load->setMetadata(LLVMContext::MD_range,
                      MDBuilder(entry_->getContext()).createRange(APInt(64, 1), APInt(64, end)));
    return load;
  }

  /// Runs `body` for `start`, and then in steps while that is below `end`. Returns the back edge.
  BranchInst* loop(Value* start, Value* end, unsigned step, function_ref<void(Value*)> body) {
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* header = builder_.new_block();
    builder_.CreateBr(header);
    builder_.SetInsertPoint(header);
    PHINode* counter = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    body(counter);
    Value* next = builder_.CreateAdd(counter, builder_.getInt64(step), "", true, true);
    counter->addIncoming(start, before);
    counter->addIncoming(next, builder_.GetInsertBlock());
    BasicBlock* after = builder_.new_block();
    BranchInst* back = builder_.CreateCondBr(builder_.CreateICmpULT(next, end), header, after);
    builder_.SetInsertPoint(after);
    return back;
  }

  /// Keeps LLVM from spending time on a loop that is a vector loop already, or seldom runs.
  static void disable_transformations(BranchInst* back) {
    LLVMContext& context = back->getContext();
    MDNode* hint = MDNode::get(context, MDString::get(context, "llvm.loop.disable_nonforced"));
    MDNode* id = MDNode::getDistinct(context, {nullptr, hint});
    id->replaceOperandWith(0, id);
    back->setMetadata(LLVMContext::MD_loop, id);
  }

  void loop_over_groups(const PerAxis& first) {
    BasicBlock* before = builder_.GetInsertBlock();
    loop(entry_->getArg(kFirst), entry_->getArg(kLast), 1, [&](Value*) {
      for (Value*& id : block_ids_) id = builder_.CreatePHI(builder_.getInt64Ty(), 2);
      run_group();
      Value* carry = builder_.getTrue();
      for (unsigned axis = 0; axis < 3; ++axis) {
        Value* next =
            builder_.CreateAdd(block_ids_[axis], builder_.CreateZExt(carry, builder_.getInt64Ty()));
        carry = builder_.CreateICmpEQ(next, counts_[axis]);
        auto* id = cast<PHINode>(block_ids_[axis]);
        id->addIncoming(first[axis], before);
        id->addIncoming(builder_.CreateSelect(carry, builder_.getInt64(0), next),
                        builder_.GetInsertBlock());
      }
    });
  }

  Value* uniform(AllocaInst* area, std::uint64_t offset) {
    return builder_.CreateConstGEP1_64(builder_.getInt8Ty(), area, offset);
  }

  void begin_round() {
    Value* phase = uniform(uniform_out_, Regions::kPhaseOffset);
    builder_.CreateStore(
        builder_.CreateXor(builder_.CreateLoad(builder_.getInt16Ty(), phase), Regions::kPhaseBit),
        phase);
    builder_.CreateMemCpy(uniform_in_, Align(1), uniform_out_, Align(1), regions_.uniform_bytes);
    builder_.CreateStore(builder_.getInt16(0), uniform(uniform_out_, Regions::kNextOffset));
  }

  void run_group() {
    const std::size_t count = regions_.functions.size();
    const bool is_apart = regions_.passage == Regions::Passage::kApart;
    SmallVector<BasicBlock*> rounds(is_apart ? 2 : count);
    for (BasicBlock*& round : rounds) round = builder_.new_block();
    BasicBlock* done = builder_.new_block();
    builder_.CreateStore(builder_.getInt16(0), uniform(uniform_out_, Regions::kPhaseOffset));
    builder_.CreateBr(rounds[0]);

    for (std::size_t round = 0; round < rounds.size(); ++round) {
      builder_.SetInsertPoint(rounds[round]);
      begin_round();
      const std::size_t end = is_apart && round != 0 ? count : round + 1;
      for (std::size_t region = round; region < end; ++region)
        run_region(*regions_.functions[region]);
      Value* next =
          builder_.CreateLoad(builder_.getInt16Ty(), uniform(uniform_out_, Regions::kNextOffset));
      SwitchInst* choice = builder_.CreateSwitch(next, done);
      for (std::size_t region = 1; region < count; ++region) {
        const auto barrier = static_cast<std::uint16_t>(region);
        if (is_apart || regions_.successors[round].contains(barrier))
          choice->addCase(builder_.getInt16(barrier), rounds[is_apart ? 1 : barrier]);
      }
    }
    builder_.SetInsertPoint(done);
  }

  void run_region(Function& scalar) {
    Function* wide = vectorize(scalar, builder_.processor());
    if (wide == nullptr) return loop_over_items(scalar, 1, /*is_main=*/true);
    Value* is_wide = builder_.CreateICmpUGE(local_size(0), builder_.getInt64(kLeastVectorRow));
    if (!calls_of(*wide, Primitive::kNarrowGlobalId).empty()) {
      // Outside the loops, this is the id of the group's first work-item.
      Value* first = call_primitive(builder_, Primitive::kGlobalId, {0});
      Value* last =
          builder_.CreateAdd(first, builder_.CreateSub(local_size(0), builder_.getInt64(1)));
      is_wide = builder_.CreateAnd(
          is_wide, builder_.CreateIsNull(builder_.CreateLShr(builder_.CreateXor(first, last), 31)));
    }
    builder_.branch(
        is_wide,
        [&] { return loop_over_items(*wide, builder_.lanes(), /*is_main=*/true), nullptr; },
        [&] { return loop_over_items(scalar, 1, /*is_main=*/false), nullptr; });
  }

  Value* local_size(unsigned axis) {
    return call_primitive(builder_, Primitive::kLocalSize, {axis});
  }

  void loop_over_items(Function& region, unsigned lanes, bool is_main) {
    Value* zero = builder_.getInt64(0);
    const PerAxis sizes = {local_size(0), local_size(1), local_size(2)};
    loop(zero, sizes[2], 1, [&](Value* z) {
      loop(zero, sizes[1], 1, [&](Value* y) {
        Value* row = builder_.CreateNUWMul(
            builder_.CreateNUWAdd(builder_.CreateNUWMul(z, sizes[1]), y), sizes[0]);
        BranchInst* back = loop(zero, sizes[0], lanes, [&](Value* x) {
          SmallVector<Value*> values = arguments_;
          if (lanes != 1) {
            Value* left =
                builder_.CreateTrunc(builder_.CreateSub(sizes[0], x), builder_.getInt32Ty());
            values.push_back(builder_.CreateICmpSLT(builder_.ramp(left->getType(), 1),
                                                    builder_.broadcast(left)));
          }
          // With one region, a work-item is done with its private variables when the next starts.
          Value* index = regions_.functions.size() == 1 ? zero : builder_.CreateNUWAdd(row, x);
          calls_.push_back({builder_.CreateCall(&region, values), {x, y, z}, index});
        });
        if (lanes != 1 || !is_main) disable_transformations(back);
      });
    });
  }

  void bind_primitives() {
    const auto bind = [&](Primitive primitive, ArrayRef<Value*> values) {
      lower_primitive(*entry_, primitive, [&](IRBuilderBase&, CallInst* call) {
        return values[call->arg_empty() ? 0 : operand_of(call)];
      });
    };
    const auto bind_item = [&](const PerAxis& ids, Value* index) {
      lower_primitive(*entry_, Primitive::kNarrowGlobalId,
                      [](IRBuilderBase& builder, CallInst* call) {
                        return builder.CreateTrunc(
                            call_primitive(builder, Primitive::kGlobalId, {0}), call->getType());
                      });
      lower_geometry(*entry_, kernel_.description);
      bind(Primitive::kThreadId, ids);
      bind(Primitive::kItemIndex, index);
      bind(Primitive::kBlockId, block_ids_);
      bind(Primitive::kBlockSize, block_sizes_);
      bind(Primitive::kBlockCount, counts_);
    };
    Value* zero = builder_.getInt64(0);
    bind_item({zero, zero, zero}, zero);
    for (const auto& [call, ids, index] : calls_) {
      Function* region = call->getCalledFunction();
      inline_call(call);
      region->eraseFromParent();
      bind_item(ids, index);
    }

    builder_.SetInsertPoint(entry_->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    Value* shared = entry_->getArg(kWorkspace);
    bind(Primitive::kWorkspace, {shared,
                                 builder_.CreateConstInBoundsGEP1_64(builder_.getInt8Ty(), shared,
                                                                     workspace_.private_start()),
                                 uniform_in_, uniform_out_});
    bind(Primitive::kLocalMemory, entry_->getArg(kLocalMemory));
    run_passes(*entry_, "sroa<modify-cfg>,instsimplify,adce");
    load_implicit(*entry_, kernel_.description, entry_->getArg(kArguments));
  }

  /// A call of a region, and the work-item that it is for.
  struct RegionCall {
    CallInst* call;
    PerAxis ids;
    Value* index;
  };

  Kernel& kernel_;
  const Regions& regions_;
  const Workspace& workspace_;
  LaneBuilder builder_;
  Function* entry_ = nullptr;
  AllocaInst* uniform_in_ = nullptr;
  AllocaInst* uniform_out_ = nullptr;
  SmallVector<Value*> arguments_;
  PerAxis counts_ = {};
  PerAxis block_sizes_ = {};
  PerAxis block_ids_ = {};
  std::vector<RegionCall> calls_;
};

}  // namespace

void build_group_loops(Kernel& kernel, const Regions& regions, const Workspace& workspace,
                       Processor processor) {
  kernel.function = regions.functions.front();  // A region has the kernel's parameters.
  kernel.function = GroupLoopBuilder(kernel, regions, workspace, processor).build();
}

}  // namespace tideline::compiler
