#pragma once

#include "devices/compiler/pipeline/simd/lanes.h"
#include "devices/compiler/pipeline/simd/strides.h"

namespace tideline::compiler {

/// Builds the wide form of instructions, other than phis and branches, and keeps their results.
class Widener {
 public:
  Widener(LaneBuilder& builder, const Divergence& divergence, const Strides& strides)
      : builder_(builder), divergence_(divergence), strides_(strides) {}

  /// Whether a divergent instruction has no wide form, and is run for one lane after another.
  static bool goes_lane_by_lane(const Instruction& instruction, const Divergence& divergence);

  /// Whether `value` has a scalar form: it is uniform, or has a sure stride.
  bool has_scalar(const Value* value) const;

  /// What `value` is in lane 0, even if that lane is inactive. Requires `has_scalar(value)`.
  Value* scalar(Value* value) const;
  Value* wide(Value* value);

  /// Records the scalar or the wide form of `original`.
  void define_scalar(const Value* original, Value* value) { scalars_[original] = value; }
  void define_wide(const Value* original, Value* value) { wides_[original] = value; }

  /// Builds `instruction` for the lanes of `mask`, of which there is at least one.
  void build(Instruction& instruction, Value* mask);

 private:
  Instruction* copy_with(Instruction& instruction, function_ref<Value*(Value*)> operand);
  Value* build_first_lane(Instruction& instruction);
  Value* extend_first_lane(Value* value, bool is_signed);
  Value* build_wide(Instruction& instruction, Value* mask);
  Value* build_access(Instruction& access, Value* mask);
  Value* build_division(BinaryOperator& division, Value* mask);
  Value* build_reinterpretation(BitCastInst& cast);
  Value* build_call(CallInst& call);

  LaneBuilder& builder_;
  const Divergence& divergence_;
  const Strides& strides_;
  DenseMap<const Value*, Value*> scalars_;
  DenseMap<const Value*, Value*> wides_;
};

}  // namespace tideline::compiler
