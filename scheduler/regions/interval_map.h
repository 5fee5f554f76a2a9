#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "scheduler/regions/region.h"

namespace tideline::scheduler {

/// A buffer seen as one row, and cut into ranges that each have a `Cell`. It is the fast,
/// one-dimensional form of `RegionMap`, which documents the members. Not thread-safe.
template <class Cell>
class IntervalMap {
 public:
  IntervalMap() = default;
  IntervalMap(std::size_t size, const Cell& initial) { ranges_.emplace(size, Range{0, initial}); }

  std::size_t cells() const { return ranges_.size(); }

  /// Updates the bytes `[begin, end)`.
  template <class Visit>
  void update(std::size_t begin, std::size_t end, Visit& visit) {
    constexpr std::size_t kQuickToSearch = 4;
    if (!cache_ && ranges_.size() > kQuickToSearch) cache_ = std::make_unique<LookupCache>();
    auto range = cache_ ? cache_->find(ranges_, begin) : ranges_.upper_bound(begin);
    if (range->second.begin < begin) cut(range, begin);
    for (auto previous = ranges_.end();; previous = range++) {
      if (range->first > end) range = cut(range, end);
      visit(range->second.cell, linear(range->second.begin, range->first - range->second.begin));
      if (previous != ranges_.end() && previous->second.cell == range->second.cell)
        merge(previous, range);
      if (range->first == end) return;
    }
  }

  /// The rows of a tile that lie in one range come as one part.
  template <class Predicate>
  bool any_of(const Region& region, Predicate& predicate) const {
    const auto [offset, width, rows, pitch] = normalized(region);
    for (std::size_t row = 0; row < rows;) {
      const std::size_t begin = offset + row * pitch;
      const std::size_t end = begin + width;
      for (auto range = ranges_.upper_bound(begin);; ++range) {
        const std::size_t from = std::max(range->second.begin, begin);
        Region part = {from, std::min(range->first, end) - from, 1, pitch};
        if (row + 1 < rows && part.width == width)
          part.rows = std::min(rows - row, (range->first - end) / pitch + 1);
        if (predicate(range->second.cell, part)) return true;
        if (range->first < end) continue;
        row += part.rows;
        break;
      }
    }
    return false;
  }

 private:
  struct Range {
    std::size_t begin;
    Cell cell;
  };
  using Ranges = std::map<std::size_t, Range>;  // By the end of each range.
  using Position = typename Ranges::iterator;

  /// A cache of recent look-ups. Programs come back to the same few offsets, and a search of the
  /// tree mispredicts a branch at most levels.
  class LookupCache {
   public:
    Position find(Ranges& ranges, std::size_t offset) {
      const std::size_t slot = slot_of(offset);
      if ((valid_ >> slot & 1) == 0 || offset < found_[slot]->second.begin ||
          offset >= found_[slot]->first) {
        note(offset, ranges.upper_bound(offset));
      }
      return found_[slot];
    }
    void note(std::size_t offset, Position range) {
      valid_ |= std::uint64_t{1} << slot_of(offset);
      found_[slot_of(offset)] = range;
    }
    void forget() { valid_ = 0; }

   private:
    /// Fibonacci hashing spreads offsets of any even spacing.
    static std::size_t slot_of(std::size_t offset) { return offset * 0x9e3779b97f4a7c15 >> 58; }

    std::uint64_t valid_ = 0;
    std::array<Position, 64> found_;
  };

  /// Splits a range at `offset`, and returns the lower part. `range` stays the upper part.
  [[gnu::noinline]] Position cut(Position range, std::size_t offset) {
    const Position lower = ranges_.emplace_hint(range, offset, range->second);
    range->second.begin = offset;
    if (cache_) cache_->note(offset, range);
    return lower;
  }

  [[gnu::noinline]] void merge(Position lower, Position upper) {
    upper->second.begin = lower->second.begin;
    ranges_.erase(lower);
    if (cache_) cache_->forget();
  }

  Ranges ranges_;
  std::unique_ptr<LookupCache> cache_;
};

}  // namespace tideline::scheduler
