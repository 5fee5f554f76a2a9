#include "devices/compiler/footprint/coverage.h"

#include <algorithm>
#include <functional>

namespace tideline::compiler {

void Coverage::Pattern::close_gaps() {
  for (; !repeats.empty() && repeats.back().stride <= length; repeats.truncate(repeats.size() - 1))
    length += repeats.back().stride * (repeats.back().count - 1);
}

void Coverage::add(const Linear& offset, const ItemSet& items, std::size_t bytes) {
  Pattern pattern{items.range_of(offset).low, bytes};
  for (const auto& [factor, interval] : items.terms_of(offset)) {
    const Wide count = items[interval].high - items[interval].low + 1;
    if (count > 1) pattern.repeats.push_back({factor > 0 ? factor : -factor, count});
  }
  std::ranges::sort(pattern.repeats, std::greater(), &Repeat::stride);
  pattern.close_gaps();

  // Patterns that repeat alike and touch become one, as for `out[2 * i]` and `out[2 * i + 1]`.
  const auto take_in = [&](const Pattern& other) {
    const Wide start = std::min(pattern.start, other.start);
    const Wide end = std::max(pattern.start + pattern.length, other.start + other.length);
    if (end - start > pattern.length + other.length ||
        !std::ranges::equal(pattern.repeats, other.repeats))
      return false;
    pattern.start = start;
    pattern.length = end - start;
    pattern.close_gaps();
    return true;
  };
  for (std::size_t before = SIZE_MAX; patterns_.size() < before;) {
    before = patterns_.size();
    patterns_.erase_if(take_in);
  }
  patterns_.push_back(std::move(pattern));
}

bool Coverage::includes(const ViewShape& view) const {
  return std::ranges::any_of(patterns_, [&](const Pattern& pattern) {
    const Wide end = pattern.start + pattern.length;
    if (pattern.start > 0) return false;
    return end >= Wide{view.extent()} ||
           (end >= Wide{view.width} &&
            std::ranges::any_of(pattern.repeats, [&](const Repeat& repeat) {
              return repeat.stride == Wide{view.pitch} && repeat.count >= Wide{view.rows};
            }));
  });
}

}  // namespace tideline::compiler
