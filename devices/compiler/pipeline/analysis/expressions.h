#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "devices/compiler/format/access_summary.h"

namespace tideline::compiler {

/// Makes expressions. Equal ones have one id, and arithmetic on an unknown value is unknown.
class Expressions {
 public:
  using Op = Expression::Op;

  const Expression& operator[](ExpressionId id) const { return all_[id]; }

  ExpressionId make(const Expression& expression);
  ExpressionId unknown(unsigned bits) { return leaf(Op::kUnknown, bits, 0); }
  ExpressionId constant(unsigned bits, std::int64_t value) {
    return leaf(Op::kConstant, bits, bits == 1 ? value & 1 : value);
  }
  ExpressionId leaf(Op op, unsigned bits, std::int64_t value);
  ExpressionId binary(Op op, ExpressionId a, ExpressionId b, bool is_signed = false);
  ExpressionId resize(ExpressionId a, unsigned bits, bool is_signed);
  ExpressionId select(ExpressionId condition, ExpressionId a, ExpressionId b);

  // Conditions combine as selections, whose parts the evaluator can reason about.
  ExpressionId truth(bool value) { return constant(1, value ? 1 : 0); }
  ExpressionId negation(ExpressionId a) { return select(a, truth(false), truth(true)); }
  ExpressionId both(ExpressionId a, ExpressionId b) { return select(a, b, truth(false)); }

  /// Whether it is the same in all iterations of the loop at `depth`, and of those within that.
  bool is_invariant(ExpressionId id, std::size_t depth) const { return depths_[id] <= depth; }

  /// The accesses, with just the expressions that they use.
  AccessSummary summarize(std::vector<MemoryAccess> accesses) const;

 private:
  /// The evaluator recurses, on a thread of the user's.
  static constexpr std::size_t kMostHeight = 64;

  using Key = std::tuple<Op, std::uint8_t, bool, std::array<ExpressionId, 3>, std::int64_t>;

  bool is_constant(ExpressionId id, std::int64_t value) const {
    return all_[id].op == Op::kConstant && all_[id].value == value;
  }

  std::vector<Expression> all_;
  std::vector<std::size_t> depths_;  // One more than the deepest loop that each varies with.
  std::vector<std::size_t> heights_;
  std::map<Key, ExpressionId> ids_;
};

}  // namespace tideline::compiler
