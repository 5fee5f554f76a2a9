#include "devices/compiler/pipeline/analysis/expressions.h"

#include <algorithm>
#include <cstdint>

namespace tideline::compiler {

ExpressionId Expressions::make(const Expression& expression) {
  std::size_t height = 0;
  for (std::size_t i = 0; i < expression.arity(); ++i)
    height = std::max(height, heights_[expression.operands[i]] + 1);
  if (height > kMostHeight) return unknown(expression.bits);
  const auto [entry, is_new] =
      ids_.try_emplace(Expression::fields(expression), static_cast<ExpressionId>(all_.size()));
  if (!is_new) return entry->second;
  std::size_t depth = expression.op == Op::kUnknown     ? SIZE_MAX
                      : expression.op == Op::kIteration ? expression.value + 1
                                                        : 0;
  for (std::size_t i = 0; i < expression.arity(); ++i)
    depth = std::max(depth, depths_[expression.operands[i]]);
  all_.push_back(expression);
  depths_.push_back(depth);
  heights_.push_back(height);
  return entry->second;
}

ExpressionId Expressions::leaf(Op op, unsigned bits, std::int64_t value) {
  return make({.op = op, .bits = static_cast<std::uint8_t>(bits), .value = value});
}

ExpressionId Expressions::binary(Op op, ExpressionId a, ExpressionId b, bool is_signed) {
  const std::uint8_t bits = op == Op::kEqual || op == Op::kLess ? 1 : all_[a].bits;
  if (all_[a].op == Op::kUnknown || all_[b].op == Op::kUnknown) return unknown(bits);
  if (op == Op::kAdd && is_constant(a, 0)) return b;
  if ((op == Op::kAdd && is_constant(b, 0)) || (op == Op::kMultiply && is_constant(b, 1))) return a;
  return make({op, bits, is_signed, {a, b}});
}

ExpressionId Expressions::resize(ExpressionId a, unsigned bits, bool is_signed) {
  if (all_[a].bits == bits) return a;
  if (all_[a].op == Op::kUnknown) return unknown(bits);
  const Op op = bits < all_[a].bits ? Op::kTruncate : is_signed ? Op::kSignExtend : Op::kZeroExtend;
  return make({.op = op, .bits = static_cast<std::uint8_t>(bits), .operands = {a}});
}

ExpressionId Expressions::select(ExpressionId condition, ExpressionId a, ExpressionId b) {
  if (a == b || is_constant(condition, 1)) return a;
  if (is_constant(condition, 0)) return b;
  if (all_[a].bits == 1 && is_constant(a, 1) && is_constant(b, 0)) return condition;
  return make({.op = Op::kSelect, .bits = all_[a].bits, .operands = {condition, a, b}});
}

AccessSummary Expressions::summarize(std::vector<MemoryAccess> accesses) const {
  const auto for_each_root = [&](auto visit) {
    for (MemoryAccess& access : accesses) {
      visit(access.offset);
      visit(access.guard);
      std::ranges::for_each(access.continues, visit);
    }
  };
  std::vector<bool> is_used(all_.size());
  for_each_root([&](ExpressionId id) { is_used[id] = true; });
  for (std::size_t id = all_.size(); id-- > 0;) {
    for (std::size_t i = 0; is_used[id] && i < all_[id].arity(); ++i)
      is_used[all_[id].operands[i]] = true;
  }

  std::vector<Expression> kept;
  std::vector<ExpressionId> new_ids(all_.size());
  for (std::size_t id = 0; id < all_.size(); ++id) {
    if (!is_used[id]) continue;
    new_ids[id] = static_cast<ExpressionId>(kept.size());
    Expression& expression = kept.emplace_back(all_[id]);
    for (std::size_t i = 0; i < expression.arity(); ++i)
      expression.operands[i] = new_ids[expression.operands[i]];
  }
  for_each_root([&](ExpressionId& id) { id = new_ids[id]; });
  return {std::move(kept), std::move(accesses)};
}

}  // namespace tideline::compiler
