#include "devices/compiler/footprint/evaluator.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "base/arithmetic.h"

namespace tideline::compiler {
namespace {

using Op = Expression::Op;

/// How many parts of a condition `assume` looks at.
constexpr int kMostAssumptions = 256;

constexpr std::uint64_t kAnySlack = std::numeric_limits<std::uint64_t>::max();

Linear exactly(Wide value) { return {.constant = value}; }

Linear within(const Interval& range) {
  return {range.low, static_cast<std::uint64_t>(std::min<Wide>(range.high - range.low, kAnySlack))};
}

Linear anything() { return {.slack = kAnySlack}; }

Interval range_of_type(unsigned bits, bool is_signed) {
  const Wide count = Wide{1} << bits;
  return is_signed ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

/// The number of least magnitude that is equal to `value` in its lowest `bits`.
std::int64_t wrap(std::uint64_t value, unsigned bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

/// `a + b * scale`, in the lowest `bits`.
Linear add_scaled(const Linear& a, const Linear& b, std::int64_t scale, unsigned bits) {
  const auto fused = [&](Wide x, Wide y) {
    return wrap(static_cast<std::uint64_t>(x) + static_cast<std::uint64_t>(y) * scale, bits);
  };
  const std::uint64_t magnitude = scale < 0 ? 0 - static_cast<std::uint64_t>(scale) : scale;
  Linear sum = a;
  sum.constant = fused(a.constant, b.constant + (scale < 0 ? b.slack : 0));
  sum.slack = checked_multiply_add(b.slack, magnitude, a.slack).value_or(kAnySlack);
  sum.variables |= b.variables;
  for (std::uint32_t left = sum.variables; left != 0; left &= left - 1) {
    const int variable = std::countr_zero(left);
    sum.factors[variable] = fused(a.factors[variable], b.factors[variable]);
  }
  return sum;
}

/// `-value`, with no wrapping.
Linear negated(Linear value) {
  value.constant = -value.constant - value.slack;
  for (std::int64_t& factor : value.factors) factor = -factor;
  return value;
}

Linear truth_value(bool is_true, bool is_false) {
  return is_true ? exactly(1) : is_false ? exactly(0) : within({0, 1});
}

}  // namespace

Evaluator::Evaluator(const AccessSummary& summary, const Geometry& geometry,
                     const ArgumentValues& arguments)
    : summary_(summary), geometry_(geometry), arguments_(arguments), items_(geometry) {
  known_.reserve(summary.expressions.size());
  while (known_.size() < summary.expressions.size()) known_.emplace_back();
}

void Evaluator::set_items(const ItemSet& items) {
  items_ = items;
  ++epoch_;
}

bool Evaluator::narrow(std::size_t interval, const Interval& bounds) {
  if (bounds.low <= items_[interval].low && items_[interval].high <= bounds.high) return true;
  ++epoch_;
  return items_.narrow(interval, bounds);
}

Linear Evaluator::number(ExpressionId id, bool is_signed) {
  const unsigned bits = summary_.expressions[id].bits;
  const Interval type = range_of_type(bits, is_signed);
  Linear value = evaluate(id);
  const Interval range = items_.range_of(value);
  const Wide wraps = (range.low - type.low) >> bits;
  if ((range.high - type.low) >> bits != wraps) return within(type);
  if (range.is_point()) value = exactly(range.low);
  value.constant -= wraps * (Wide{1} << bits);
  // A factor this large could overflow a difference.
  const auto is_huge = [](std::int64_t factor) {
    return factor > INT64_MAX / 4 || factor < INT64_MIN / 4;
  };
  return std::ranges::any_of(value.factors, is_huge) ? within(type) : value;
}

std::optional<bool> Evaluator::truth(ExpressionId id) {
  const Interval range = items_.range_of(evaluate(id));
  return range.is_point() ? std::optional((range.low & 1) != 0) : std::nullopt;
}

const Linear& Evaluator::evaluate(ExpressionId id) {
  Known& known = known_[id];
  if (known.epoch != epoch_) known = {epoch_, compute(summary_.expressions[id])};
  return known.value;
}

Linear Evaluator::compute(const Expression& expression) {
  const auto [a, b, c] = expression.operands;
  switch (expression.op) {
    case Op::kTruncate:
      return add_scaled({}, evaluate(a), 1, expression.bits);
    case Op::kZeroExtend:
    case Op::kSignExtend:
      return number(a, expression.op == Op::kSignExtend);
    case Op::kAdd:
    case Op::kSubtract:
      return add_scaled(evaluate(a), evaluate(b), expression.op == Op::kAdd ? 1 : -1,
                        expression.bits);
    case Op::kMultiply:
    case Op::kShiftLeft:
      return compute_product(expression);
    case Op::kDivide:
    case Op::kRemainder:
    case Op::kShiftRight:
      return compute_quotient(expression);
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor:
      return compute_bitwise(expression);
    case Op::kMin:
    case Op::kMax:
      return compute_extreme(expression);
    case Op::kEqual:
    case Op::kLess:
      return compute_comparison(expression);
    case Op::kSelect:
      return compute_selection(expression);
    default:
      return compute_leaf(expression);
  }
}

Linear Evaluator::compute_leaf(const Expression& expression) const {
  if (expression.op == Op::kUnknown) return anything();
  if (expression.op == Op::kConstant) return exactly(expression.value);
  if (expression.op == Op::kArgument) {
    if (arguments_.unknown_bits >= expression.bits) return anything();
    const auto* bytes = static_cast<const std::byte*>(arguments_.addresses[expression.operands[0]]);
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes + expression.value, expression.bits / 8);
    const std::uint64_t slack = (std::uint64_t{1} << arguments_.unknown_bits) - 1;
    return {wrap(bits & ~slack, expression.bits), slack};
  }
  const auto axis = static_cast<std::size_t>(expression.value);
  const auto variable = [&](std::size_t index) {
    if (items_[index].is_point()) return exactly(items_[index].low);
    Linear value{.variables = 1u << index};
    value.factors[index] = 1;
    return value;
  };
  if (expression.op == Op::kIteration) return variable(Linear::iteration(axis));

  const std::size_t size = along(geometry_.size, axis);
  const std::size_t group_size = along(geometry_.group_size, axis);
  switch (expression.op) {
    case Op::kGlobalId:
      return add_scaled(variable(Linear::local(axis)), variable(Linear::group(axis)),
                        static_cast<std::int64_t>(group_size), 64);
    case Op::kLocalId:
      return variable(Linear::local(axis));
    case Op::kGroupId:
      return variable(Linear::group(axis));
    case Op::kGlobalSize:
      return exactly(size);
    case Op::kGroupCount:
      return exactly(divide_up(size, group_size));
    case Op::kLocalSize: {
      const auto size_of = [&](Wide group) {
        return std::min<Wide>(group_size, size - group * group_size);
      };
      const Interval& groups = items_[Linear::group(axis)];
      return within({size_of(groups.high), size_of(groups.low)});
    }
    default:
      return exactly(group_size);
  }
}

Linear Evaluator::compute_product(const Expression& expression) {
  const auto [a, b, c] = expression.operands;
  const Interval right = items_.range_of(number(b, true));
  if (expression.op == Op::kShiftLeft) {
    if (!right.is_point() || right.low < 0 || right.low >= expression.bits) return anything();
    return add_scaled({}, evaluate(a), static_cast<std::int64_t>(Wide{1} << right.low),
                      expression.bits);
  }
  if (right.is_point())
    return add_scaled({}, evaluate(a), static_cast<std::int64_t>(right.low), expression.bits);
  const Interval left = items_.range_of(number(a, true));
  if (left.is_point())
    return add_scaled({}, evaluate(b), static_cast<std::int64_t>(left.low), expression.bits);
  const auto [low, high] = std::minmax(
      {left.low * right.low, left.low * right.high, left.high * right.low, left.high * right.high});
  return high - low >= kAnySlack ? anything()
                                 : add_scaled({}, within({low, high}), 1, expression.bits);
}

Linear Evaluator::compute_quotient(const Expression& expression) {
  const Linear dividend = number(expression.operands[0], expression.is_signed);
  const Interval range = items_.range_of(dividend);
  const Interval right = items_.range_of(number(expression.operands[1], expression.is_signed));
  if (!right.is_point()) return anything();
  if (expression.op == Op::kShiftRight) {
    if (right.low < 0 || right.low >= expression.bits) return anything();
    return within({range.low >> right.low, range.high >> right.low});
  }
  const Wide divisor = right.low;
  if (divisor <= 0) return anything();
  const Interval quotient = {range.low / divisor, range.high / divisor};
  if (expression.op == Op::kDivide) return divisor == 1 ? dividend : within(quotient);
  if (!quotient.is_point())
    return within({range.low < 0 ? 1 - divisor : 0, range.high > 0 ? divisor - 1 : 0});
  Linear rest = dividend;
  rest.constant -= quotient.low * divisor;
  return rest;
}

Linear Evaluator::compute_bitwise(const Expression& expression) {
  const Linear value = number(expression.operands[0], false);
  const Interval a = items_.range_of(value);
  const Interval b = items_.range_of(number(expression.operands[1], false));
  if (a.is_point() && b.is_point()) {
    return exactly(expression.op == Op::kAnd  ? a.low & b.low
                   : expression.op == Op::kOr ? a.low | b.low
                                              : a.low ^ b.low);
  }
  if (expression.op != Op::kAnd) {
    const int bits = std::bit_width(static_cast<std::uint64_t>(a.high | b.high));
    return within(range_of_type(bits, false));
  }
  const bool keeps_all = b.is_point() && (b.low & (b.low + 1)) == 0 && a.high <= b.low;
  return keeps_all ? value : within({0, std::min(a.high, b.high)});
}

Linear Evaluator::compute_extreme(const Expression& expression) {
  const Linear a = number(expression.operands[0], expression.is_signed);
  const Linear b = number(expression.operands[1], expression.is_signed);
  const bool is_min = expression.op == Op::kMin;
  const Interval gap = items_.range_of(difference(expression));
  if (gap.low >= 0 || gap.high <= 0) return (gap.low >= 0) == is_min ? a : b;
  const Interval left = items_.range_of(a), right = items_.range_of(b);
  return within(is_min ? Interval{std::min(left.low, right.low), std::min(left.high, right.high)}
                       : Interval{std::max(left.low, right.low), std::max(left.high, right.high)});
}

Linear Evaluator::difference(const Expression& comparison) {
  // Equality holds under either reading, and ids and sizes have the better chance as signed.
  const bool is_signed = comparison.is_signed || comparison.op == Op::kEqual;
  const Linear a = negated(number(comparison.operands[0], is_signed));
  Linear gap = number(comparison.operands[1], is_signed);
  gap.constant += a.constant;
  gap.variables |= a.variables;
  for (std::size_t variable = 0; variable < Linear::kVariables; ++variable)
    gap.factors[variable] += a.factors[variable];
  // No 64 bits can hold this slack. It says nothing, which any slack across 0 does too.
  if (__builtin_add_overflow(gap.slack, a.slack, &gap.slack)) return within({INT64_MIN, INT64_MAX});
  return gap;
}

Linear Evaluator::compute_comparison(const Expression& expression) {
  const Interval gap = items_.range_of(difference(expression));
  if (expression.op == Op::kLess) return truth_value(gap.low > 0, gap.high <= 0);
  return truth_value(gap.low == 0 && gap.high == 0, gap.low > 0 || gap.high < 0);
}

Linear Evaluator::compute_selection(const Expression& expression) {
  const auto [condition, first, second] = expression.operands;
  if (const std::optional<bool> is_first = truth(condition))
    return evaluate(*is_first ? first : second);
  const bool is_signed = expression.bits != 1;
  const Linear a = number(first, is_signed), b = number(second, is_signed);
  const bool are_parallel = a.factors == b.factors;
  const auto spread = [&](const Linear& value) {
    return are_parallel ? Interval{value.constant, value.constant + value.slack}
                        : items_.range_of(value);
  };
  Linear either =
      within({std::min(spread(a).low, spread(b).low), std::max(spread(a).high, spread(b).high)});
  if (are_parallel) {
    either.variables = a.variables;
    either.factors = a.factors;
  }
  return either;
}

bool Evaluator::assume(ExpressionId id, bool wanted) {
  int budget = kMostAssumptions;
  return assume_within(id, wanted, budget);
}

bool Evaluator::assume_within(ExpressionId id, bool wanted, int& budget) {
  if (const std::optional<bool> known = truth(id)) return *known == wanted;
  if (--budget < 0) return true;
  const Expression& expression = summary_.expressions[id];
  if (expression.op == Op::kSelect) {
    const auto [condition, first, second] = expression.operands;
    std::optional<bool> is_first = truth(condition);
    if (!is_first && truth(second) == !wanted) is_first = true;
    if (!is_first && truth(first) == !wanted) is_first = false;
    return !is_first || (assume_within(condition, *is_first, budget) &&
                         assume_within(*is_first ? first : second, wanted, budget));
  }
  if (expression.op != Op::kEqual && expression.op != Op::kLess) return true;
  Linear gap = difference(expression);
  if (expression.op == Op::kEqual)
    return wanted ? assume_not_negative(gap) && assume_not_negative(negated(gap))
                  : assume_not_zero(gap);
  if (!wanted) return assume_not_negative(negated(gap));
  gap.constant -= 1;
  return assume_not_negative(gap);
}

/// Each term must make up for what the others lack at their largest.
bool Evaluator::assume_not_negative(const Linear& value) {
  const Wide spare = items_.range_of(value).high;
  if (spare < 0) return false;
  const ItemSet before = items_;
  for (const auto& [factor, interval] : before.terms_of(value)) {
    const auto [low, high] = before[interval];
    const Wide steps = divide_down(spare, factor > 0 ? factor : -factor);
    if (!narrow(interval, factor > 0 ? Interval{high - steps, high} : Interval{low, low + steps}))
      return false;
  }
  return true;
}

/// Only a zero at an end of the range can be cut off.
bool Evaluator::assume_not_zero(const Linear& value) {
  const Interval range = items_.range_of(value);
  if (range.low != 0 && range.high != 0) return true;
  Linear magnitude = range.low == 0 ? value : negated(value);
  magnitude.constant -= 1;
  return assume_not_negative(magnitude);
}

}  // namespace tideline::compiler
