#pragma once

#include <optional>

#include "devices/compiler/footprint/item_set.h"

namespace tideline::compiler {

/// Evaluates expressions for a whole set of work-items at once, and narrows that set by conditions.
class Evaluator {
 public:
  /// All three arguments must outlive the evaluator.
  Evaluator(const AccessSummary& summary, const Geometry& geometry,
            const ArgumentValues& arguments);

  const ItemSet& items() const { return items_; }
  void set_items(const ItemSet& items);
  /// As `ItemSet::narrow`.
  bool narrow(std::size_t interval, const Interval& bounds);

  /// The value, read with or without a sign.
  Linear number(ExpressionId id, bool is_signed);

  /// Nothing if the condition may differ within the set, or is not known.
  std::optional<bool> truth(ExpressionId id);

  /// Drops members for which the condition is not `wanted`, as far as intervals can say that.
  /// Returns false if none is left.
  bool assume(ExpressionId id, bool wanted);

 private:
  /// The value modulo 2 to the power of its bits.
  const Linear& evaluate(ExpressionId id);
  Linear compute(const Expression& expression);
  Linear compute_leaf(const Expression& expression) const;
  Linear compute_product(const Expression& expression);
  Linear compute_quotient(const Expression& expression);
  Linear compute_bitwise(const Expression& expression);
  Linear compute_extreme(const Expression& expression);
  Linear compute_comparison(const Expression& expression);
  Linear compute_selection(const Expression& expression);
  /// The second operand less the first.
  Linear difference(const Expression& comparison);

  bool assume_within(ExpressionId id, bool wanted, int& budget);
  bool assume_not_negative(const Linear& value);
  bool assume_not_zero(const Linear& value);

  struct Known {
    std::size_t epoch = 0;
    Linear value = {};
  };

  const AccessSummary& summary_;
  const Geometry& geometry_;
  const ArgumentValues& arguments_;
  ItemSet items_;
  std::size_t epoch_ = 1;  // It rises when the set changes.
  SmallVector<Known, 24> known_;
};

}  // namespace tideline::compiler
