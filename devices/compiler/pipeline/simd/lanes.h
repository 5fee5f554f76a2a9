#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "devices/compiler/format/host_code.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// Builds code on wide values, which hold a value of each lane. A wide scalar is a vector. A wide
/// vector or aggregate is an aggregate of its wide parts.
class LaneBuilder : public IRBuilder<> {
 public:
  LaneBuilder(LLVMContext& context, Processor processor);

  Processor processor() const { return processor_; }
  unsigned lanes() const { return lanes_; }

  Type* widen(Type* type) const;
  Value* broadcast(Value* value);
  /// The numbers `step * lane`, of an integer type.
  Constant* ramp(Type* type, std::int64_t step) const;

  Value* read_lane(Value* wide, Type* type, Value* lane);
  Value* write_lane(Value* wide, Value* value, Value* lane);
  /// `a` in the lanes of `mask`, and `b` in the others.
  Value* blend(Value* mask, Value* a, Value* b);

  /// A bit for each lane of `mask`.
  Value* bits_of(Value* mask) { return CreateBitCast(mask, getIntNTy(lanes_)); }
  Value* any(Value* mask) { return CreateIsNotNull(bits_of(mask)); }
  Value* all(Value* mask) {
    return CreateICmpEQ(bits_of(mask), Constant::getAllOnesValue(getIntNTy(lanes_)));
  }

  BasicBlock* new_block() { return BasicBlock::Create(Context, "", GetInsertBlock()->getParent()); }

  /// Builds both sides of a branch whose first is the likely one, and joins their results. They may
  /// be null.
  Value* branch(Value* condition, function_ref<Value*()> likely, function_ref<Value*()> unlikely);

  /// Builds a loop over the lanes of `mask`, which has at least one. `body` gets the lane and gives
  /// a `type`. The result is wide, or null for `void`.
  Value* for_each_lane(Value* mask, Type* type, function_ref<Value*(Value* lane)> body);

 private:
  Processor processor_;
  unsigned lanes_;
};

/// How many parts a vector or an aggregate has; 0 for a scalar.
unsigned parts_of(Type* type);

}  // namespace tideline::compiler
