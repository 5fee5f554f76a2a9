#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "scheduler/regions/box_map.h"
#include "scheduler/regions/interval_map.h"
#include "scheduler/regions/region.h"

namespace tideline::scheduler {

/// Maps every byte of a buffer to a `Cell`, and stores one cell for each rectangle of equal cells.
///
/// The buffer is one row until a tile is updated, and then a matrix with that tile's pitch. A
/// slice, or a tile of that pitch, costs the cells that it touches, whatever its number of rows. A
/// tile of another pitch is handled row by row.
///
/// `Cell` must be copyable and have `==`. Not thread-safe.
template <class Cell>
class RegionMap {
 public:
  explicit RegionMap(std::size_t size, const Cell& initial = {})
      : size_(size), row_(std::max<std::size_t>(size, 1), initial) {}

  std::size_t size() const { return size_; }
  std::size_t cells() const { return matrix_ ? matrix_->entries() : row_.cells(); }

  /// Whether a tile has been updated.
  bool is_matrix() const { return matrix_ != nullptr; }

  /// Calls `visit(cell, part)` for cells that together cover exactly `region`, in order of offset
  /// if the region is contiguous. Visited neighbours that end up equal are merged, if that gives
  /// fewer cells. `visit` must not change the map. If memory runs out, every byte still has a cell,
  /// visited or not.
  template <class Visit>
  void update(const Region& region, Visit visit) {
    if (!matrix_ && is_contiguous(region)) return row_.update(region.offset, end_of(region), visit);
    update_matrix(region, visit);
  }

  /// If the number of cells has doubled since the last tidy, calls `simplify(cell)` for each cell
  /// and merges equal cells. That keeps the map near its least size, at a constant amortised cost.
  template <class Simplify>
  void tidy(Simplify simplify) {
    if (!is_untidy()) return;
    update(linear(0, size_), [&](Cell& cell, const Region&) { simplify(cell); });
    tidy_cells_ = cells();
  }
  bool is_untidy() const { return cells() >= kFewCells + 2 * tidy_cells_; }

  /// Merges equal cells, and calls `visit(cell, part)` for each cell, in order of offset.
  template <class Visit>
  void for_each_merged(Visit visit) {
    if (size_ == 0) return;
    update(linear(0, size_), [](Cell&, const Region&) {});
    update(linear(0, size_), visit);
  }

  /// Calls `visit(cell, bytes)` for each cell that shares some bytes with `region`, in any order.
  template <class Visit>
  void inspect(const Region& region, Visit visit) const {
    any_of(region, [&](const Cell& cell, const Region& part) {
      visit(cell, part.bytes());
      return false;
    });
  }

  /// Calls `visit(cell)` for each cell that overlaps `region`. It does not cut cells, so a change
  /// affects the whole cell.
  template <class Visit>
  void for_each_uncut(const Region& region, Visit visit) {
    inspect(region, [&](const Cell& cell, std::size_t) { visit(const_cast<Cell&>(cell)); });
  }

  /// Calls `predicate(cell, part)` for the cells that overlap `region` until a call returns true,
  /// and returns whether one did.
  template <class Predicate>
  bool any_of(const Region& region, Predicate predicate) const {
    if (!matrix_) return row_.any_of(region, predicate);
    return matrix_->any_of(region, [&](const BoxMap::Entry& entry, const Region& part) {
      return predicate(static_cast<const Entry&>(entry).cell, part);
    });
  }

 private:
  static constexpr std::size_t kFewCells = 512;

  struct Entry final : BoxMap::Entry {
    explicit Entry(const Cell& value) : cell(value) {}
    std::unique_ptr<BoxMap::Entry> copy() const override { return std::make_unique<Entry>(cell); }
    bool equals(const BoxMap::Entry& other) const override {
      return cell == static_cast<const Entry&>(other).cell;
    }

    Cell cell;
  };

  template <class Visit>
  [[gnu::noinline]] void update_matrix(const Region& region, Visit visit) {
    if (!is_contiguous(region) && (!matrix_ || matrix_->pitch() != region.pitch))
      try_pitch(region.pitch);
    matrix_->update(region, [&](BoxMap::Entry& entry, const Region& part) {
      visit(static_cast<Entry&>(entry).cell, part);
    });
  }

  /// Rebuilds the map with a new pitch, unless some cell is a non-contiguous tile of the present
  /// pitch.
  void try_pitch(std::size_t pitch) {
    if (matrix_ && matrix_->has_tiles()) return;
    auto matrix = std::make_unique<BoxMap>(pitch);
    any_of(linear(0, size_), [&](const Cell& cell, const Region& part) {
      matrix->add(part, Entry(cell));
      return false;
    });
    matrix_ = std::move(matrix);
    row_ = {};
  }

  std::size_t size_;
  std::size_t tidy_cells_ = 0;
  IntervalMap<Cell> row_;  // Empty once there is a matrix.
  std::unique_ptr<BoxMap> matrix_;
};

}  // namespace tideline::scheduler
