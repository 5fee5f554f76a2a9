#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

/// Where a kernel reads and writes its buffers, and under which conditions, as expressions of its
/// ids and arguments. The compiler derives it once, and footprint/ evaluates it for a launch.
namespace tideline::compiler {

/// An index into `AccessSummary::expressions`.
using ExpressionId = std::uint32_t;

/// An integer of `bits` bits, whose arithmetic wraps around. A condition has one bit.
struct Expression {
  enum class Op : std::uint8_t {
    kUnknown,   ///< Any value, such as one that was loaded.
    kConstant,  ///< `value`.
    kArgument,  ///< The bytes at offset `value` in the argument of parameter `operands[0]`.
    // The ids and sizes, along the axis `value`.
    kGlobalId,
    kLocalId,
    kGroupId,
    kGlobalSize,
    kLocalSize,
    kEnqueuedSize,
    kGroupCount,
    kIteration,  ///< How often the access's loop at depth `value`, from 0, has come round.
    // Operations on one operand.
    kTruncate,
    kZeroExtend,
    kSignExtend,
    // Operations on two operands. Where the sign matters, `is_signed` tells it.
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kRemainder,
    kShiftLeft,
    kShiftRight,
    kAnd,
    kOr,
    kXor,
    kMin,
    kMax,
    kEqual,
    kLess,
    kSelect,  ///< `operands[0] ? operands[1] : operands[2]`.
  };

  Op op = Op::kUnknown;
  std::uint8_t bits = 64;
  bool is_signed = false;
  std::array<ExpressionId, 3> operands = {};  ///< Each comes before this expression.
  std::int64_t value = 0;

  /// How many of `operands` are expressions.
  std::size_t arity() const {
    return op < Op::kTruncate ? 0 : op < Op::kAdd ? 1 : op < Op::kSelect ? 2 : 3;
  }

  static auto fields(auto& self) {
    return std::tie(self.op, self.bits, self.is_signed, self.operands, self.value);
  }
};

/// Nothing is known of the accesses within more loops than this.
inline constexpr std::size_t kMostLoopDepth = 4;

struct MemoryAccess {
  std::uint32_t parameter = 0;
  bool is_write = false;
  std::uint32_t bytes = 0;  ///< 0 if that is not known, and then the offset is not either.
  ExpressionId offset = 0;  ///< In bytes, from the parameter's pointer.
  /// Whether a work-item makes the access, in an iteration that it reaches.
  ExpressionId guard = 0;
  /// For each loop around the access, from the outermost: whether an iteration leads to another.
  std::vector<ExpressionId> continues = {};
  /// For messages, as in "line 3", "line 3 of util.h" or "line 3 or line 5".
  std::string place = {};

  static auto fields(auto& self) {
    return std::tie(self.parameter, self.is_write, self.bytes, self.offset, self.guard,
                    self.continues, self.place);
  }
};

/// A summary is complete: a kernel touches its parameters' memory only as one of the accesses says.
struct AccessSummary {
  std::vector<Expression> expressions = {};
  std::vector<MemoryAccess> accesses = {};

  static auto fields(auto& self) { return std::tie(self.expressions, self.accesses); }

  /// Whether the kernel has any write through the parameter.
  bool may_write(std::size_t parameter) const {
    return std::ranges::any_of(accesses, [&](const MemoryAccess& access) {
      return access.is_write && access.parameter == parameter;
    });
  }
};

}  // namespace tideline::compiler
