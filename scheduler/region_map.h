#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <type_traits>
#include <utility>

#include "base/arithmetic.h"
#include "scheduler/region.h"

namespace tideline::scheduler {

/// Gives every byte of a buffer a `Cell`, and keeps one for each rectangle of equal ones.
///
/// The buffer is seen as a matrix, with the pitch of the first tile that is updated. The map is
/// bands of rows, each cut into columns, so a slice or a tile of that pitch costs the cells that it
/// touches, whatever its number of rows. A tile of another pitch is taken row by row.
///
/// `Cell` is copyable and has `==`. Not thread-safe.
template <class Cell>
class RegionMap {
 public:
  explicit RegionMap(std::size_t size, Cell initial = {}) : size_(size) {
    reset(std::max<std::size_t>(size, 1), std::move(initial));
  }

  std::size_t size() const { return size_; }
  std::size_t cells() const { return cells_; }

  /// Calls `visit(cell, part)` for cells that together are exactly `region`. Neighbours among them
  /// that it leaves equal are merged.
  template <class Visit>
  void update(const Region& region, Visit visit) {
    if (pitch_ == size_ && is_contiguous(region))
      return update_only_row(region.offset, end_of(region), visit);
    update_matrix(region, visit);
  }

  /// Whenever the cells have doubled, calls `simplify(cell)` for each and merges the equal ones. So
  /// their number follows what sets them apart, at a constant cost for each one made.
  template <class Simplify>
  void tidy(Simplify simplify) {
    if (!is_untidy()) return;
    update(linear(0, size_), [&](Cell& cell, const Region&) { simplify(cell); });
    tidy_cells_ = cells_;
  }
  bool is_untidy() const { return cells_ >= kFewCells + 2 * tidy_cells_; }

  /// Merges all that is equal, and calls `visit(cell, part)` for each cell, by offset.
  template <class Visit>
  void for_each_merged(Visit visit) {
    if (size_ == 0) return;
    update(linear(0, size_), [](Cell&, const Region&) {});
    update(linear(0, size_), visit);
  }

  /// Calls `visit(cell, bytes)` for each cell that shares some bytes with `region`.
  template <class Visit>
  void inspect(const Region& region, Visit visit) const {
    any_of(region, [&](const Cell& cell, const Region& part) {
      visit(cell, part.bytes());
      return false;
    });
  }

  /// Calls `is_it(cell, part)` for those cells until it returns true, and returns whether it did.
  template <class Predicate>
  bool any_of(const Region& region, Predicate is_it) const {
    bool is_found = false;
    for_each_box(region, [&](const Box& box) { is_found = is_found || any_in(box, is_it); });
    return is_found;
  }

 private:
  static constexpr std::size_t kFewCells = 512;

  /// Intervals that cover an axis, each under its end.
  template <class Value>
  struct Interval {
    std::size_t begin;
    Value value;
    friend bool operator==(const Interval&, const Interval&) = default;
  };
  template <class Value>
  using Axis = std::map<std::size_t, Interval<Value>>;
  using Columns = Axis<Cell>;

  struct Box {
    std::size_t top, bottom, left, right;
  };

  /// Cells of the only row that were lately found. Programs come back to the same few offsets, and
  /// a search of the tree mispredicts a branch at most levels.
  class Shortcuts {
   public:
    using Position = typename Columns::iterator;

    Position find(Columns& row, std::size_t offset) {
      const std::size_t slot = slot_of(offset);
      if ((valid_ >> slot & 1) == 0 || offset < cells_[slot]->second.begin ||
          offset >= cells_[slot]->first) {
        note(offset, row.upper_bound(offset));
      }
      return cells_[slot];
    }
    void note(std::size_t offset, Position cell) {
      valid_ |= std::uint64_t{1} << slot_of(offset);
      cells_[slot_of(offset)] = cell;
    }
    void forget() { valid_ = 0; }

   private:
    /// Fibonacci hashing spreads offsets of any even spacing.
    static std::size_t slot_of(std::size_t offset) { return offset * 0x9e3779b97f4a7c15 >> 58; }

    std::uint64_t valid_ = 0;
    std::array<Position, 64> cells_;
  };

  static std::size_t count(const Cell&) { return 1; }
  static std::size_t count(const Columns& columns) { return columns.size(); }

  void reset(std::size_t pitch, Cell cell) {
    pitch_ = pitch;
    cells_ = 1;
    shortcuts_.reset();
    Columns columns;
    columns.emplace(pitch, Interval<Cell>{0, std::move(cell)});
    bands_.clear();
    bands_.emplace(divide_up(size_, pitch), Interval<Columns>{0, std::move(columns)});
  }

  template <class Visit>
  void for_each_box(const Region& region, Visit visit) const {
    if (is_contiguous(region)) return for_each_box(region.offset, end_of(region), visit);
    if (region.pitch != pitch_) {
      for (std::size_t row = 0, begin = region.offset; row < region.rows;
           ++row, begin += region.pitch) {
        for_each_box(begin, begin + region.width, visit);
      }
      return;
    }
    const std::size_t top = region.offset / pitch_;
    const std::size_t left = region.offset % pitch_;
    const std::size_t right = left + region.width;
    visit(Box{top, top + region.rows, left, std::min(right, pitch_)});
    if (right > pitch_) visit(Box{top + 1, top + 1 + region.rows, 0, right - pitch_});
  }

  /// A contiguous range is the end of a row, whole rows, and the start of a row.
  template <class Visit>
  void for_each_box(std::size_t begin, std::size_t end, Visit& visit) const {
    if (end <= pitch_) return visit(Box{0, 1, begin, end});
    std::size_t top = begin / pitch_;
    const std::size_t bottom = end / pitch_;
    if (top == bottom) return visit(Box{top, top + 1, begin % pitch_, end % pitch_});
    if (begin % pitch_ != 0) {
      visit(Box{top, top + 1, begin % pitch_, pitch_});
      ++top;
    }
    if (top < bottom) visit(Box{top, bottom, 0, pitch_});
    if (end % pitch_ != 0) visit(Box{bottom, bottom + 1, 0, end % pitch_});
  }

  template <class Predicate>
  bool any_in(const Box& box, Predicate& is_it) const {
    for (auto band = bands_.upper_bound(box.top);; ++band) {
      const std::size_t top = std::max(band->second.begin, box.top);
      const std::size_t rows = std::min(band->first, box.bottom) - top;
      for (auto column = band->second.value.upper_bound(box.left);; ++column) {
        const std::size_t left = std::max(column->second.begin, box.left);
        const std::size_t width = std::min(column->first, box.right) - left;
        if (is_it(column->second.value, Region{top * pitch_ + left, width, rows, pitch_}))
          return true;
        if (column->first >= box.right) break;
      }
      if (band->first >= box.bottom) return false;
    }
  }

  /// Until it meets a tile, the buffer is one row.
  template <class Visit>
  void update_only_row(std::size_t begin, std::size_t end, Visit& visit) {
    constexpr std::size_t kQuickToSearch = 4;
    Columns& row = bands_.begin()->second.value;
    if (!shortcuts_ && row.size() > kQuickToSearch) shortcuts_ = std::make_unique<Shortcuts>();
    update_axis(row, shortcuts_ ? shortcuts_->find(row, begin) : row.upper_bound(begin), begin, end,
                [&](Cell& cell, std::size_t left, std::size_t right) {
                  visit(cell, Region{left, right - left, 1, pitch_});
                });
  }

  template <class Visit>
  [[gnu::noinline]] void update_matrix(const Region& region, Visit visit) {
    if (!is_contiguous(region) && region.pitch != pitch_) try_pitch(region.pitch);
    for_each_box(region, [&](const Box& box) { update_box(box, visit); });
  }

  template <class Visit>
  void update_box(const Box& box, Visit& visit) {
    update_axis(bands_, bands_.upper_bound(box.top), box.top, box.bottom,
                [&](Columns& columns, std::size_t top, std::size_t bottom) {
                  update_axis(columns, columns.upper_bound(box.left), box.left, box.right,
                              [&](Cell& cell, std::size_t left, std::size_t right) {
                                visit(cell, Region{top * pitch_ + left, right - left, bottom - top,
                                                   pitch_});
                              });
                });
  }

  /// Cuts `axis` at `begin`, which is in `interval`, and at `end`. Visits what lies between, and
  /// merges what is then equal.
  template <class Value, class Visit>
  void update_axis(Axis<Value>& axis, typename Axis<Value>::iterator interval, std::size_t begin,
                   std::size_t end, Visit visit) {
    if (interval->second.begin < begin) cut(axis, interval, begin);
    for (auto previous = axis.end();; previous = interval++) {
      if (interval->first > end) interval = cut(axis, interval, end);
      visit(interval->second.value, interval->second.begin, interval->first);
      if (previous != axis.end() && previous->second.value == interval->second.value)
        merge(axis, previous, interval);
      if (interval->first == end) return;
    }
  }

  /// Returns the lower part. `interval` stays the upper one.
  template <class Value, class Position>
  [[gnu::noinline]] Position cut(Axis<Value>& axis, Position interval, std::size_t offset) {
    const Position lower = axis.emplace_hint(interval, offset, interval->second);
    interval->second.begin = offset;
    cells_ += count(lower->second.value);
    if constexpr (std::is_same_v<Value, Cell>) {
      if (shortcuts_) shortcuts_->note(offset, interval);
    }
    return lower;
  }

  template <class Value, class Position>
  [[gnu::noinline]] void merge(Axis<Value>& axis, Position lower, Position upper) {
    upper->second.begin = lower->second.begin;
    cells_ -= count(lower->second.value);
    axis.erase(lower);
    if (shortcuts_) shortcuts_->forget();
  }

  /// Takes a new pitch, unless some cell is a true rectangle of the present one.
  void try_pitch(std::size_t pitch) {
    for (const auto& [bottom, band] : bands_) {
      if (bottom - band.begin > 1 && band.value.size() > 1) return;
    }
    const Axis<Columns> old = std::move(bands_);
    const std::size_t old_pitch = pitch_;
    reset(pitch, {});
    for (const auto& [bottom, band] : old) {
      for (const auto& [right, column] : band.value) {
        const std::size_t begin = band.begin * old_pitch + column.begin;
        const std::size_t end = std::min((bottom - 1) * old_pitch + right, size_);
        if (begin >= end) continue;
        auto assign = [&value = column.value](Cell& cell, const Region&) { cell = value; };
        for_each_box(linear(begin, end - begin), [&](const Box& box) { update_box(box, assign); });
      }
    }
  }

  std::size_t size_;
  std::size_t pitch_ = 0;
  std::size_t cells_ = 0;
  std::size_t tidy_cells_ = 0;
  Axis<Columns> bands_;
  std::unique_ptr<Shortcuts> shortcuts_;
};

}  // namespace tideline::scheduler
