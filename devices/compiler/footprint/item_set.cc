#include "devices/compiler/footprint/item_set.h"

#include <algorithm>

namespace tideline::compiler {
namespace {

void intersect(Interval& interval, Wide low, Wide high) {
  interval = {std::max(interval.low, low), std::min(interval.high, high)};
}

}  // namespace

Wide divide_down(Wide dividend, Wide divisor) {
  if (divisor == 1) return dividend;
  return dividend >= 0 ? dividend / divisor : -((divisor - 1 - dividend) / divisor);
}

ItemSet::ItemSet(const Geometry& geometry) {
  intervals_.fill({0, kEndless});
  for (std::size_t axis = 0; axis < 3; ++axis) {
    group_size_[axis] = static_cast<std::int64_t>(along(geometry.group_size, axis));
    intervals_[Linear::local(axis)].high = group_size_[axis] - 1;
    intervals_[global(axis)] = {along(geometry.begin, axis), along(geometry.end, axis) - 1};
    reconcile(axis);
  }
}

bool ItemSet::narrow(std::size_t interval, const Interval& bounds) {
  intersect(intervals_[interval], bounds.low, bounds.high);
  if (intervals_[interval].is_empty()) return false;
  if (interval >= global(0)) return reconcile(interval - global(0));
  return interval >= Linear::iteration(0) || reconcile(interval / 2);
}

/// Makes each of the three intervals along an axis as narrow as the other two allow. Then each of
/// the groups has a member.
bool ItemSet::reconcile(std::size_t axis) {
  Interval& group = intervals_[Linear::group(axis)];
  Interval& local = intervals_[Linear::local(axis)];
  Interval& id = intervals_[global(axis)];
  const Wide size = group_size_[axis];
  intersect(group, -divide_down(local.high - id.low, size), divide_down(id.high - local.low, size));
  if (group.is_empty()) return false;
  intersect(id, group.low * size + local.low, group.high * size + local.high);
  if (group.is_point()) intersect(local, id.low - group.low * size, id.high - group.low * size);
  return !id.is_empty();
}

bool ItemSet::follows_global_id(const Linear& value, std::size_t axis) const {
  return value.factors[Linear::group(axis)] ==
         Wide{value.factors[Linear::local(axis)]} * group_size_[axis];
}

ItemSet::Terms ItemSet::terms_of(const Linear& value) const {
  Terms terms;
  for (std::size_t variable = 0; value.variables >> variable != 0; ++variable) {
    const std::int64_t factor = value.factors[variable];
    if (factor == 0) continue;
    if (variable >= Linear::iteration(0) || !follows_global_id(value, variable / 2)) {
      terms.push_back({factor, variable});
    } else if (variable == Linear::local(variable / 2)) {
      terms.push_back({factor, global(variable / 2)});
    }
  }
  return terms;
}

Interval ItemSet::range_of(const Linear& value) const {
  Interval range = {value.constant, value.constant + value.slack};
  if (value.variables == 0) return range;
  for (const auto& [factor, interval] : terms_of(value)) {
    const auto [low, high] = intervals_[interval];
    range.low += factor * (factor > 0 ? low : high);
    range.high += factor * (factor > 0 ? high : low);
  }
  return range;
}

bool ItemSet::has_every_combination(const Linear& value) const {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (value.factors[Linear::local(axis)] == 0) continue;
    const Interval& group = intervals_[Linear::group(axis)];
    const Interval& local = intervals_[Linear::local(axis)];
    const Interval& id = intervals_[global(axis)];
    const Wide size = group_size_[axis];
    const bool is_whole =
        follows_global_id(value, axis)
            ? group.is_point() || local.high - local.low == size - 1
            : id.low == group.low * size + local.low && id.high == group.high * size + local.high;
    if (!is_whole) return false;
  }
  return true;
}

}  // namespace tideline::compiler
