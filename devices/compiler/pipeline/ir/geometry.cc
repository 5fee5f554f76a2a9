#include "devices/compiler/pipeline/ir/geometry.h"

#include <array>

#include <llvm/IR/MDBuilder.h>

#include "devices/compiler/pipeline/ir/primitives.h"

namespace tideline::compiler {
namespace {

using Implicit = ImplicitArgument::Kind;
using Ids = std::array<Value*, 3>;

Value* along(IRBuilderBase& builder, Primitive primitive, unsigned axis) {
  return call_primitive(builder, primitive, {axis});
}

Value* add(IRBuilderBase& builder, Value* a, Value* b) {
  return builder.CreateAdd(a, b, "", /*HasNUW=*/true, /*HasNSW=*/true);
}

Value* multiply_add(IRBuilderBase& builder, Value* a, Value* b, Value* c) {
  return add(builder, builder.CreateMul(a, b, "", /*HasNUW=*/true, /*HasNSW=*/true), c);
}

Value* local_size(IRBuilderBase& builder, const KernelDescription& kernel, unsigned axis) {
  Value* whole = along(builder, Primitive::kBlockSize, axis);
  if (kernel.needs_whole_groups) return whole;
  Value* sizes = call_implicit(builder, Implicit::kLastGroupSizes);
  Value* last = builder.CreateAnd(builder.CreateLShr(sizes, 16 * axis), 0xffff);
  Value* next_block = add(builder, along(builder, Primitive::kBlockId, axis), builder.getInt64(1));
  Value* is_last = builder.CreateICmpEQ(next_block, along(builder, Primitive::kBlockCount, axis));
  return builder.CreateSelect(builder.CreateAnd(is_last, builder.CreateIsNotNull(last)), last,
                              whole);
}

/// Whether the thread lies within its group, which may be cut short. In 32 bits, this takes half as
/// many instructions as comparing with `local_size` would.
Value* is_within_group(IRBuilderBase& builder) {
  const auto narrow = [&](Value* value) {
    return builder.CreateTrunc(value, builder.getInt32Ty());
  };
  Value* sizes = call_implicit(builder, Implicit::kLastGroupSizes);
  Value* one = builder.getInt32(1);
  Value* is_beyond = builder.getFalse();
  for (unsigned axis = 0; axis < 3; ++axis) {
    // The size of a group that is not cut short is given as 0, so its last id wraps around.
    Value* last_id = builder.CreateSub(
        builder.CreateAnd(narrow(builder.CreateLShr(sizes, 16 * axis)), 0xffff), one);
    Value* last_block =
        builder.CreateSub(narrow(along(builder, Primitive::kBlockCount, axis)), one);
    Value* is_last =
        builder.CreateICmpEQ(narrow(along(builder, Primitive::kBlockId, axis)), last_block);
    Value* is_after =
        builder.CreateICmpUGT(narrow(along(builder, Primitive::kThreadId, axis)), last_id);
    is_beyond = builder.CreateOr(is_beyond, builder.CreateAnd(is_last, is_after));
  }
  return builder.CreateNot(is_beyond);
}

/// The local ids of a thread, were the work-items of its group on the block's first threads.
Ids packed_ids(IRBuilderBase& builder, const Ids& threads, const Ids& sizes) {
  Value* rest = threads[2];
  for (const unsigned axis : {1, 0})
    rest = multiply_add(builder, rest, along(builder, Primitive::kBlockSize, axis), threads[axis]);
  rest = builder.CreateTrunc(rest, builder.getInt32Ty());
  Ids ids{};
  for (const unsigned axis : {0, 1}) {
    Value* size = builder.CreateTrunc(sizes[axis], builder.getInt32Ty());
    ids[axis] = builder.CreateZExt(builder.CreateURem(rest, size), builder.getInt64Ty());
    rest = builder.CreateUDiv(rest, size);
  }
  ids[2] = builder.CreateZExt(rest, builder.getInt64Ty());
  return ids;
}

}  // namespace

void apply_required_size(Function& function, const KernelDescription& kernel) {
  if (kernel.required_group_size[0] == 0) return;
  const auto size = [&](IRBuilderBase& builder, CallInst* call) -> Value* {
    return builder.getInt64(kernel.required_group_size[operand_of(call)]);
  };
  lower_primitive(function, Primitive::kEnqueuedSize, size);
  if (kernel.needs_whole_groups) {
    lower_primitive(function, Primitive::kLocalSize, size);
    lower_primitive(function, Primitive::kBlockSize, size);
  }
  lower_primitive(function, Primitive::kLocalId, [&](IRBuilderBase& builder, CallInst* call) {
    return kernel.required_group_size[operand_of(call)] == 1 ? builder.getInt64(0) : nullptr;
  });
}

void lower_geometry(Function& function, const KernelDescription& kernel) {
  const auto lower = [&](Primitive primitive, function_ref<Value*(IRBuilderBase&, unsigned)> make) {
    lower_primitive(function, primitive, [&](IRBuilderBase& builder, CallInst* call) {
      return make(builder, call->arg_empty() ? 0 : operand_of(call));
    });
  };
  lower(Primitive::kGlobalId, [](IRBuilderBase& builder, unsigned axis) {
    Value* start = multiply_add(builder, along(builder, Primitive::kBlockId, axis),
                                along(builder, Primitive::kBlockSize, axis),
                                call_implicit(builder, Implicit::kFirstItem, axis));
    return add(builder, start, along(builder, Primitive::kThreadId, axis));
  });
  lower(Primitive::kLocalId, [](IRBuilderBase& builder, unsigned axis) {
    return along(builder, Primitive::kThreadId, axis);
  });
  lower(Primitive::kGroupId, [](IRBuilderBase& builder, unsigned axis) {
    return add(builder, call_implicit(builder, Implicit::kFirstGroup, axis),
               along(builder, Primitive::kBlockId, axis));
  });
  lower(Primitive::kLocalSize,
        [&](IRBuilderBase& builder, unsigned axis) { return local_size(builder, kernel, axis); });
  lower(Primitive::kEnqueuedSize, [&](IRBuilderBase& builder, unsigned axis) {
    return kernel.needs_whole_groups ? along(builder, Primitive::kBlockSize, axis)
                                     : call_implicit(builder, Implicit::kEnqueuedSize, axis);
  });
  for (const auto& [primitive, kind] : {std::pair(Primitive::kGlobalSize, Implicit::kGlobalSize),
                                        std::pair(Primitive::kGroupCount, Implicit::kGroupCount),
                                        std::pair(Primitive::kDimensions, Implicit::kDimensions)}) {
    lower(primitive, [&](IRBuilderBase& builder, unsigned axis) {
      return call_implicit(builder, kind, axis);
    });
  }
  apply_required_size(function, kernel);
}

void lower_geometry_with_guard(Function& function, const KernelDescription& kernel,
                               bool has_shortcut) {
  lower_geometry(function, kernel);
  if (kernel.needs_whole_groups) return;
  const std::vector<CallInst*> uses_of_ids = calls_of(function, Primitive::kThreadId);

  LLVMContext& context = function.getContext();
  BasicBlock* entry = &function.getEntryBlock();
  BasicBlock* body = entry->splitBasicBlock(entry->getFirstNonPHIOrDbgOrAlloca());
  BasicBlock* check = BasicBlock::Create(context, "", &function, body);
  BasicBlock* leave = BasicBlock::Create(context, "", &function);
  ReturnInst::Create(context, leave);
  entry->getTerminator()->eraseFromParent();

  IRBuilder<> builder(entry);
  Ids threads{};
  for (unsigned axis = 0; axis < 3; ++axis)
    threads[axis] = along(builder, Primitive::kThreadId, axis);
  Value* is_whole = builder.CreateIsNull(call_implicit(builder, Implicit::kLastGroupSizes));
  builder.CreateCondBr(has_shortcut ? is_whole : builder.getFalse(), body, check,
                       MDBuilder(context).createLikelyBranchWeights());
  // A GPU reads these slowly, so the kernel's own reads should not wait for that branch.
  if (!kernel.is_collective) hoist_block_primitives(function);

  builder.SetInsertPoint(check);
  if (!kernel.is_collective) {
    builder.CreateCondBr(is_within_group(builder), body, leave);
    return;
  }

  Ids sizes{};
  for (unsigned axis = 0; axis < 3; ++axis) sizes[axis] = local_size(builder, kernel, axis);
  const Ids ids = packed_ids(builder, threads, sizes);
  Value* is_within = builder.getTrue();
  for (unsigned axis = 0; axis < 3; ++axis)
    is_within = builder.CreateAnd(is_within, builder.CreateICmpULT(ids[axis], sizes[axis]));
  builder.CreateCondBr(is_within, body, leave);

  builder.SetInsertPoint(body, body->begin());
  Ids joined{};
  for (unsigned axis = 0; axis < 3; ++axis) {
    PHINode* id = builder.CreatePHI(builder.getInt64Ty(), 2);
    id->addIncoming(threads[axis], entry);
    id->addIncoming(ids[axis], check);
    joined[axis] = id;
  }
  for (CallInst* call : uses_of_ids) replace(call, joined[operand_of(call)]);
}

void hoist_block_primitives(Function& function) {
  for (const Primitive primitive :
       {Primitive::kThreadId, Primitive::kBlockId, Primitive::kBlockSize, Primitive::kBlockCount}) {
    for (CallInst* call : calls_of(function, primitive))
      call->moveBefore(function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  }
}

}  // namespace tideline::compiler
