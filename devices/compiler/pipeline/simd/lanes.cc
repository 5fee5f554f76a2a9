#include "devices/compiler/pipeline/simd/lanes.h"

#include <llvm/IR/MDBuilder.h>

#include "devices/compiler/pipeline/simd/host_maths.h"

namespace tideline::compiler {
namespace {

Type* part_type(Type* type, unsigned index) {
  return type->getContainedType(type->isStructTy() ? index : 0);
}

Value* part_of(IRBuilderBase& builder, Value* value, unsigned index) {
  return value->getType()->isVectorTy() ? builder.CreateExtractElement(value, index)
                                        : builder.CreateExtractValue(value, index);
}

Value* from_parts(IRBuilderBase& builder, Type* type, function_ref<Value*(unsigned)> part) {
  Value* whole = PoisonValue::get(type);
  for (unsigned index = 0; index < parts_of(type); ++index) {
    whole = type->isVectorTy() ? builder.CreateInsertElement(whole, part(index), index)
                               : builder.CreateInsertValue(whole, part(index), index);
  }
  return whole;
}

}  // namespace

unsigned parts_of(Type* type) {
  if (const auto* vector = dyn_cast<FixedVectorType>(type)) return vector->getNumElements();
  if (type->isArrayTy()) return static_cast<unsigned>(type->getArrayNumElements());
  return type->isStructTy() ? type->getStructNumElements() : 0;
}

LaneBuilder::LaneBuilder(LLVMContext& context, Processor processor)
    : IRBuilder<>(context), processor_(processor), lanes_(lanes_of(processor)) {}

Type* LaneBuilder::widen(Type* type) const {
  if (type->isStructTy())
    return StructType::get(
        Context, map_to_vector(type->subtypes(), [&](Type* part) { return widen(part); }));
  if (type->isArrayTy() || type->isVectorTy())
    return ArrayType::get(widen(part_type(type, 0)), parts_of(type));
  return FixedVectorType::get(type, lanes_);
}

Value* LaneBuilder::broadcast(Value* value) {
  Type* wide = widen(value->getType());
  if (wide->isVectorTy()) return CreateVectorSplat(lanes_, value);
  return from_parts(*this, wide,
                    [&](unsigned index) { return broadcast(part_of(*this, value, index)); });
}

Constant* LaneBuilder::ramp(Type* type, std::int64_t step) const {
  SmallVector<Constant*> numbers;
  for (std::uint64_t lane = 0; lane < lanes_; ++lane)
    numbers.push_back(
        ConstantInt::get(type, APInt(64, lane * step).trunc(type->getIntegerBitWidth())));
  return ConstantVector::get(numbers);
}

Value* LaneBuilder::read_lane(Value* wide, Type* type, Value* lane) {
  if (wide->getType()->isVectorTy()) return CreateExtractElement(wide, lane);
  return from_parts(*this, type, [&](unsigned index) {
    return read_lane(CreateExtractValue(wide, index), part_type(type, index), lane);
  });
}

Value* LaneBuilder::write_lane(Value* wide, Value* value, Value* lane) {
  if (wide->getType()->isVectorTy()) return CreateInsertElement(wide, value, lane);
  return from_parts(*this, wide->getType(), [&](unsigned index) {
    return write_lane(CreateExtractValue(wide, index), part_of(*this, value, index), lane);
  });
}

Value* LaneBuilder::blend(Value* mask, Value* a, Value* b) {
  if (a->getType()->isVectorTy()) return CreateSelect(mask, a, b);
  return from_parts(*this, a->getType(), [&](unsigned index) {
    return blend(mask, CreateExtractValue(a, index), CreateExtractValue(b, index));
  });
}

Value* LaneBuilder::branch(Value* condition, function_ref<Value*()> likely,
                           function_ref<Value*()> unlikely) {
  BasicBlock* sides[] = {new_block(), new_block()};
  BasicBlock* join = new_block();
  CreateCondBr(condition, sides[0], sides[1], MDBuilder(Context).createBranchWeights(15, 1));
  Value* results[2] = {};
  for (const int side : {0, 1}) {
    SetInsertPoint(sides[side]);
    results[side] = side == 0 ? likely() : unlikely();
    sides[side] = GetInsertBlock();
    CreateBr(join);
  }
  SetInsertPoint(join);
  if (results[0] == nullptr) return nullptr;
  PHINode* result = CreatePHI(results[0]->getType(), 2);
  for (const int side : {0, 1}) result->addIncoming(results[side], sides[side]);
  return result;
}

Value* LaneBuilder::for_each_lane(Value* mask, Type* type, function_ref<Value*(Value*)> body) {
  Value* bits = CreateZExt(bits_of(mask), getInt32Ty());
  BasicBlock* before = GetInsertBlock();
  BasicBlock* loop = new_block();
  CreateBr(loop);
  SetInsertPoint(loop);
  PHINode* left = CreatePHI(getInt32Ty(), 2);
  PHINode* so_far = type->isVoidTy() ? nullptr : CreatePHI(widen(type), 2);
  Value* lane = CreateBinaryIntrinsic(Intrinsic::cttz, left, getTrue());
  Value* result = body(lane);
  if (so_far != nullptr) {
    result = write_lane(so_far, result, lane);
    so_far->addIncoming(Constant::getNullValue(so_far->getType()), before);
    so_far->addIncoming(result, loop);
  }
  Value* rest = CreateAnd(left, CreateSub(left, getInt32(1)));
  left->addIncoming(bits, before);
  left->addIncoming(rest, loop);
  BasicBlock* after = new_block();
  CreateCondBr(CreateIsNull(rest), after, loop);
  SetInsertPoint(after);
  return so_far != nullptr ? result : nullptr;
}

}  // namespace tideline::compiler
