#pragma once

#include <optional>

#include "devices/compiler/pipeline/simd/divergence.h"

namespace tideline::compiler {

/// By how much an integer or a pointer grows from one lane to the next.
struct Stride {
  std::int64_t step = 0;
  /// Whether the step is proved for all active lanes, in wrapping arithmetic. If not, it is a
  /// guess, as for a clamped index, and the generated code tests it before relying on it.
  bool is_sure = true;

  friend bool operator==(const Stride&, const Stride&) = default;
};

/// The strides of a function's values. Its loops must be simplified.
class Strides {
 public:
  Strides(Function& function, const Divergence& divergence);

  /// Nothing for a value whose lanes are unrelated.
  std::optional<Stride> of(const Value* value) const;

  /// Whether a narrow integer has its sure stride also when it is extended.
  bool extends_linearly(const Value* value, bool is_signed) const;

  /// Tells later analyses the likely stride of what `load` reads.
  static void suggest(LoadInst& load, std::int64_t step);

 private:
  std::optional<Stride> derive(const Instruction& instruction) const;
  std::optional<Stride> derive_arithmetic(const Instruction& instruction) const;
  std::optional<Stride> derive_address(const GetElementPtrInst& address) const;
  /// For a value that is one of `choices`.
  std::optional<Stride> guess_among(ArrayRef<const Value*> choices) const;

  const Divergence& divergence_;
  DenseMap<const Value*, std::optional<Stride>> strides_;
};

}  // namespace tideline::compiler
