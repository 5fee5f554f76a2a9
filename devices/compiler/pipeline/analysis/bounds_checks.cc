#include "devices/compiler/pipeline/analysis/bounds_checks.h"

#include <array>
#include <cstddef>

#include <llvm/Analysis/Utils/Local.h>
#include <llvm/IR/Operator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ir/memory.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"

namespace tideline::compiler {
namespace {

/// Where a pointer is within its object. Each part is a 64-bit value that is computed beside it.
enum Part : std::size_t { kOffset, kObject, kReadable, kWritable, kPitch, kWidth, kOrigin, kParts };
using Bounds = std::array<Value*, kParts>;

/// The members of a `BoundsFault` that a site supplies: the site, object, offset, bytes and origin.
using Report = std::array<Value*, 5>;

class BoundsChecker {
 public:
  BoundsChecker(Kernel& kernel, bool may_return)
      : function_(*kernel.function), kernel_(kernel.description), may_return_(may_return) {}

  void insert_checks() {
    const std::vector<MemoryOperation> operations = memory_operations(function_);
    // A check must see the offset of an access that goes wrong, so that must not be poison.
    for (GetElementPtrInst* element : all_of_type<GetElementPtrInst>(function_))
      element->setNoWrapFlags(GEPNoWrapFlags::none());
    // Checks split blocks and replace loads, so all bounds are made first.
    std::vector<Bounds> bounds;
    bounds.reserve(operations.size());
    for (const MemoryOperation& operation : operations)
      bounds.push_back(bounds_of(operation.pointer));
    for (const auto& [operation, limits] : zip(operations, bounds)) check(operation, limits);
  }

 private:
  Bounds bounds_of(Value* pointer) {
    if (const auto known = known_.find(pointer); known != known_.end()) return known->second;
    const Bounds bounds = derive(pointer);
    return known_[pointer] = bounds;
  }

  Bounds derive(Value* pointer) {
    auto* instruction = dyn_cast<Instruction>(pointer);
    IRBuilder<> builder(instruction != nullptr && !isa<AllocaInst>(instruction)
                            ? instruction
                            : &*function_.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    if (isa<AddrSpaceCastOperator, FreezeInst>(pointer))
      return bounds_of(cast<User>(pointer)->getOperand(0));
    if (auto* element = dyn_cast<GEPOperator>(pointer)) {
      Bounds bounds = bounds_of(element->getPointerOperand());
      bounds[kOffset] = builder.CreateAdd(
          bounds[kOffset],
          emitGEPOffset(&builder, function_.getDataLayout(), element, /*NoAssumptions=*/true));
      return bounds;
    }
    if (auto* choice = dyn_cast<SelectInst>(pointer)) {
      Bounds bounds = bounds_of(choice->getTrueValue());
      const Bounds other = bounds_of(choice->getFalseValue());
      for (std::size_t part = 0; part < kParts; ++part) {
        if (bounds[part] != other[part])
          bounds[part] = builder.CreateSelect(choice->getCondition(), bounds[part], other[part]);
      }
      return bounds;
    }
    if (auto* phi = dyn_cast<PHINode>(pointer)) return join(builder, *phi);
    return of_object(builder, pointer);
  }

  Bounds join(IRBuilderBase& builder, PHINode& phi) {
    Bounds bounds{};
    for (Value*& part : bounds) part = builder.CreatePHI(builder.getInt64Ty(), 2);
    known_[&phi] = bounds;
    for (const auto& [value, block] : zip(phi.incoming_values(), phi.blocks())) {
      const Bounds incoming = bounds_of(value);
      for (std::size_t part = 0; part < kParts; ++part)
        cast<PHINode>(bounds[part])->addIncoming(incoming[part], block);
    }
    return bounds;
  }

  Bounds of_object(IRBuilderBase& builder, Value* object) {
    if (auto* argument = dyn_cast<Argument>(object))
      return of_parameter(builder, argument->getArgNo());
    // Clang puts a function's name before that of its local variable, and LLVM numbers after it.
    const auto [first, rest] = object->getName().split('.');
    if (auto* variable = dyn_cast<AllocaInst>(object))
      return of_variable(builder, "private", first, variable->getAllocatedType());
    if (auto* variable = dyn_cast<GlobalVariable>(object)) {
      return of_variable(builder, variable->getAddressSpace() == kLocal ? "local" : "constant",
                         rest.empty() ? first : rest.split('.').first, variable->getValueType());
    }
    if (isa<ConstantPointerNull>(object))
      return whole(builder, {"a null pointer"}, builder.getInt64(0));
    return whole(builder, {"memory"}, builder.getInt64(kUnbounded));
  }

  Bounds of_variable(IRBuilderBase& builder, StringRef space, StringRef name, Type* type) {
    const DataLayout& layout = function_.getDataLayout();
    Type* element = type;
    while (element->isArrayTy()) element = element->getArrayElementType();
    return whole(builder,
                 {("the " + space + " variable \"" + name + "\"").str(),
                  static_cast<std::uint32_t>(layout.getTypeAllocSize(element))},
                 builder.getInt64(layout.getTypeAllocSize(type)));
  }

  Bounds of_parameter(IRBuilderBase& builder, unsigned index) {
    using Kind = ParameterDescription::Kind;
    using Implicit = ImplicitArgument::Kind;
    const ParameterDescription& parameter = kernel_.parameters[index];
    const CheckedObject object{"parameter \"" + parameter.name + "\"", parameter.type.size};
    if (parameter.kind == Kind::kValue)
      return whole(builder, {object.name}, builder.getInt64(parameter.size()));
    Bounds bounds = whole(builder, object, call_implicit(builder, Implicit::kReadableBytes, index));
    if (parameter.kind == Kind::kLocal) return bounds;
    bounds[kWritable] = call_implicit(builder, Implicit::kWritableBytes, index);
    bounds[kOrigin] = call_implicit(builder, Implicit::kOrigin, index);
    // A tile is followed by its stride.
    if (index + 1 == kernel_.parameters.size()) return bounds;
    const ParameterDescription& next = kernel_.parameters[index + 1];
    if (next.kind != Kind::kValue || next.type.number != NumberKind::kInteger) return bounds;
    bounds[kPitch] = call_implicit(builder, Implicit::kRowPitch, index);
    bounds[kWidth] = call_implicit(builder, Implicit::kRowWidth, index);
    return bounds;
  }

  Bounds whole(IRBuilderBase& builder, CheckedObject object, Value* bytes) {
    object.element_size = std::max(object.element_size, 1u);
    kernel_.objects.push_back(std::move(object));
    Value* zero = builder.getInt64(0);
    return {zero, builder.getInt64(kernel_.objects.size() - 1), bytes, bytes, zero, zero, zero};
  }

  /// Whether the access lies within one row, if the object has gaps between its rows.
  static Value* is_within_row(IRBuilderBase& builder, const Bounds& bounds, Value* bytes) {
    if (isa<Constant>(bounds[kPitch])) return builder.getTrue();
    Instruction* next = &*builder.GetInsertPoint();
    BasicBlock* before = next->getParent();
    builder.SetInsertPoint(
        SplitBlockAndInsertIfThen(builder.CreateIsNotNull(bounds[kPitch]), next, false));
    Value* end = builder.CreateAdd(builder.CreateURem(bounds[kOffset], bounds[kPitch]), bytes);
    Value* fits = builder.CreateICmpULE(end, bounds[kWidth]);
    BasicBlock* tested = builder.GetInsertBlock();
    builder.SetInsertPoint(next);
    PHINode* result = builder.CreatePHI(builder.getInt1Ty(), 2);
    result->addIncoming(builder.getTrue(), before);
    result->addIncoming(fits, tested);
    return result;
  }

  void check(const MemoryOperation& operation, const Bounds& bounds) {
    Instruction* access = operation.instruction;
    IRBuilder<> builder(access);
    Value* reach = bounds[operation.is_write ? kWritable : kReadable];
    Value* bytes = builder.CreateZExt(operation.bytes, builder.getInt64Ty());
    Value* spare = builder.CreateSub(reach, bytes);
    Value* places = builder.CreateSelect(builder.CreateIsNeg(spare), builder.getInt64(0),
                                         builder.CreateAdd(spare, builder.getInt64(1)));
    Value* is_unbounded = builder.CreateICmpEQ(reach, builder.getInt64(kUnbounded));
    Value* is_within = builder.CreateICmpULT(bounds[kOffset], places);
    if (is_within == builder.getTrue() || is_unbounded == builder.getTrue()) return;
    is_within = builder.CreateOr(is_within, is_unbounded);
    Value* in_row = is_within_row(builder, bounds, bytes);
    is_within = builder.CreateAnd(is_within, in_row);

    const auto* fixed = dyn_cast<ConstantInt>(bytes);
    kernel_.sites.push_back(
        {location_of(*access), operation.is_write,
         fixed != nullptr ? static_cast<std::uint32_t>(fixed->getZExtValue()) : 0});
    const Report report = {builder.getInt64(kernel_.sites.size()), bounds[kObject], bounds[kOffset],
                           reach, bounds[kOrigin]};
    may_return_ ? return_unless(is_within, access, report) : skip_unless(is_within, access, report);
  }

  void return_unless(Value* is_within, Instruction* access, const Report& report) {
    if (failure_ == nullptr) {
      failure_ = BasicBlock::Create(function_.getContext(), "", &function_);
      IRBuilder<> builder(failure_);
      for (Value*& part : shared_report_) part = builder.CreatePHI(builder.getInt64Ty(), 2);
      record(builder.CreateRetVoid(), shared_report_);
    }
    BasicBlock* before = access->getParent();
    BasicBlock* after = before->splitBasicBlock(access);
    ReplaceInstWithInst(before->getTerminator(), BranchInst::Create(after, failure_, is_within));
    for (const auto& [phi, part] : zip(shared_report_, report))
      cast<PHINode>(phi)->addIncoming(part, before);
  }

  void skip_unless(Value* is_within, Instruction* access, const Report& report) {
    Instruction* passed = nullptr;
    Instruction* failed = nullptr;
    SplitBlockAndInsertIfThenElse(is_within, access, &passed, &failed);
    BasicBlock* after = access->getParent();
    access->moveBefore(passed->getIterator());
    if (!access->use_empty()) {
      PHINode* result = PHINode::Create(access->getType(), 2, "", after->begin());
      access->replaceAllUsesWith(result);
      result->addIncoming(access, passed->getParent());
      result->addIncoming(Constant::getNullValue(access->getType()), failed->getParent());
    }
    record(failed, report);
  }

  /// Inserts, before `next`, the code that fills in the launch's `BoundsFault` if it has one that
  /// is still empty.
  static void record(Instruction* next, const Report& report) {
    IRBuilder<> builder(next);
    Value* address = call_implicit(builder, ImplicitArgument::Kind::kFault);
    builder.SetInsertPoint(
        SplitBlockAndInsertIfThen(builder.CreateIsNotNull(address), next, false));
    Value* fault = builder.CreateIntToPtr(address, builder.getPtrTy(kGlobal));
    const auto word = [&](Value* value) {
      return builder.CreateTrunc(value, builder.getInt32Ty());
    };
    Value* claim = builder.CreateAtomicCmpXchg(
        fault, builder.getInt32(0), word(report[0]), Align(4), AtomicOrdering::Monotonic,
        AtomicOrdering::Monotonic, builder.getContext().getOrInsertSyncScopeID("device"));
    Value* is_first = builder.CreateExtractValue(claim, 1);
    builder.SetInsertPoint(SplitBlockAndInsertIfThen(is_first, builder.GetInsertPoint(), false));
    const auto store = [&](std::size_t offset, Value* value) {
      builder.CreateStore(value, builder.CreateConstGEP1_64(builder.getInt8Ty(), fault, offset));
    };
    store(offsetof(BoundsFault, object), word(report[1]));
    store(offsetof(BoundsFault, offset), report[2]);
    store(offsetof(BoundsFault, bytes), report[3]);
    store(offsetof(BoundsFault, origin), report[4]);
    for (unsigned axis = 0; axis < 3; ++axis) {
      store(offsetof(BoundsFault, global_id) + 8 * axis,
            call_primitive(builder, Primitive::kGlobalId, {axis}));
    }
  }

  Function& function_;
  KernelDescription& kernel_;
  const bool may_return_;
  DenseMap<Value*, Bounds> known_;
  BasicBlock* failure_ = nullptr;  // Where all sites go to return.
  Report shared_report_ = {};
};

}  // namespace

void insert_bounds_checks(Kernel& kernel, bool may_return) {
  BoundsChecker(kernel, may_return).insert_checks();
  run_passes(*kernel.function, "instsimplify,early-cse,simplifycfg,adce");
}

}  // namespace tideline::compiler
