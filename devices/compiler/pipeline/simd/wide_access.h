#pragma once

#include <optional>

#include "devices/compiler/pipeline/simd/lanes.h"
#include "devices/compiler/pipeline/simd/strides.h"

namespace tideline::compiler {

/// A load or a store for all lanes: one access to a stretch of memory where the stride of its
/// address allows, and else a gather or a scatter.
class WideAccess {
 public:
  /// Whether the instruction is a load or a store that need not go lane by lane.
  static bool is_possible(const Instruction& instruction);

  /// Whether an address of that stride lets `access` do without a gather or a scatter.
  static bool is_dense(const Instruction& access, std::optional<Stride> stride);

  /// `addresses` is wide. `first` is the address in lane 0 if the stride is sure, and else null.
  WideAccess(LaneBuilder& builder, const Instruction& access, std::optional<Stride> stride,
             Value* addresses, Value* first, Value* mask);

  Value* load();
  void store(Value* wide);

 private:
  /// Builds `dense` with the address of lane 0, or `scattered`, or a test that chooses.
  Value* choose(function_ref<Value*(Value*)> dense, function_ref<Value*()> scattered);
  Value* load_dense(Value* first);
  void store_dense(Value* first, Value* wide);
  /// Builds `access` with the stretch's address and its mask, which is null if it is known to be
  /// full.
  Value* on_stretch(Value* first, function_ref<Value*(Value*, Value*)> access);

  /// Where an element of a lane's value lies within the stretch.
  int position(unsigned lane, unsigned element) const;
  Value* element_addresses(unsigned element);

  LaneBuilder& builder_;
  Type* type_;
  Type* scalar_;
  unsigned elements_;  // Of one lane's value.
  Align alignment_;
  std::optional<Stride> stride_;  // Only one that is dense.
  unsigned spacing_ = 0;          // The elements from one lane to the next.
  Value* addresses_;
  Value* first_;
  Value* mask_;
};

}  // namespace tideline::compiler
