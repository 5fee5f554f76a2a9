#pragma once

#include <cstddef>
#include <iterator>
#include <map>
#include <utility>

#include "base/small_vector.h"
#include "scheduler/regions/hazard_cell.h"
#include "scheduler/regions/join_tree.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

/// A part of a read region, and its scale: the size of the aligned units that the part consists of.
struct ScaledPart {
  using Scale = std::pair<int, int>;

  Scale scale;
  Region region;
};

/// Splits a range, as a segment tree would, into runs of aligned units of 1, 16, 256... bytes.
/// Splits a tile likewise along both axes, with units of 1, 4, 16... `size` is the buffer's size.
SmallVector<ScaledPart, 8> split_by_scale(const Region& region, std::size_t size);

/// The scale under which `tile` is kept unsplit, together with tiles of similar size.
ScaledPart::Scale scale_of_whole(const Region& tile);

/// An index of one buffer's readers, for when many are pending and their regions overlap in part. A
/// single map would then have many cells, each with a long list of readers.
///
/// The index has a map for each scale, so a read touches few cells, and never splits a cell of a
/// much larger read. `Ref` is as in `HazardCell`. Not thread-safe.
template <class Ref>
class ReaderIndex {
 public:
  using Cell = HazardCell<Ref>;  ///< `writer` is unused.

  /// The first sweep waits for `min_changes` changes, which amortise building the index.
  explicit ReaderIndex(std::size_t size, std::size_t min_changes = 0)
      : size_(size), changes_to_sweep_(min_changes + kFewChanges) {}

  void add(const Ref& reader, const Region& region) {
    // Most programs' tiles are equal or disjoint, and splitting those would only add cells.
    if (!is_contiguous(region) && !is_cut_up(layer(scale_of_whole(region)), region))
      return note(reader, {scale_of_whole(region), region});
    for (const ScaledPart& part : split_by_scale(region, size_)) note(reader, part);
  }

  /// Calls `merge(readers)` to replace each long list of readers of `region` with a join. Otherwise
  /// each of many small writes would copy the list, and get an edge from each reader.
  template <class Merge>
  void shorten_lists(const Region& region, Merge merge) {
    for (auto& [scale, cells] : layers_) {
      cells.for_each_uncut(region, [&](Cell& cell) {
        if (cell.readers.size() > kFewJoinInputs) merge(cell.readers);
      });
    }
  }

  /// Calls `visit(cell, part)` for the readers of `region`, and removes them from that region.
  template <class Visit>
  void take(const Region& region, Visit visit) {
    for (auto& [scale, cells] : layers_) {
      if (!cells.any_of(region, has_readers)) continue;
      cells.update(region, [&](Cell& cell, const Region& part) {
        if (!cell.readers.empty()) visit(cell, part);
        cell.readers.reset();
      });
    }
  }

  /// Calls `visit(cell, bytes)` for every cell.
  template <class Visit>
  void inspect(Visit visit) const {
    for (const auto& [scale, cells] : layers_) cells.inspect(linear(0, size_), visit);
  }

  /// Counts a change, and calls `sweep` rarely enough that the amortised cost is constant. Returns
  /// true if a sweep left the index empty.
  template <class Predicate>
  bool is_empty_after_change(Predicate has_ended) {
    return --changes_to_sweep_ == 0 && sweep(has_ended);
  }

  /// Removes the readers for which `has_ended` is true, and returns whether the index is now empty.
  template <class Predicate>
  bool sweep(Predicate has_ended) {
    changes_to_sweep_ = kFewChanges;
    for (auto entry = layers_.begin(); entry != layers_.end();) {
      std::size_t left = 0;
      entry->second.update(linear(0, size_), [&](Cell& cell, const Region&) {
        cell.readers.erase_if(has_ended);
        left += cell.readers.size();
      });
      changes_to_sweep_ += left;
      entry = left == 0 ? layers_.erase(entry) : std::next(entry);
    }
    return layers_.empty();
  }

 private:
  static constexpr std::size_t kFewChanges = 64;
  static constexpr std::size_t kFewCells = 16;

  static bool has_readers(const Cell& cell, const Region&) { return !cell.readers.empty(); }
  static bool is_cut_up(const RegionMap<Cell>& cells, const Region& region) {
    std::size_t count = 0;
    return cells.any_of(region, [&](const Cell&, const Region&) { return ++count > kFewCells; });
  }

  RegionMap<Cell>& layer(const ScaledPart::Scale& scale) {
    return layers_.try_emplace(scale, size_).first->second;
  }
  void note(const Ref& reader, const ScaledPart& part) {
    layer(part.scale).update(part.region, [&](Cell& cell, const Region&) {
      cell.note(reader, AccessMode::kRead);
    });
  }

  const std::size_t size_;
  std::map<ScaledPart::Scale, RegionMap<Cell>> layers_;
  std::size_t changes_to_sweep_;
};

}  // namespace tideline::scheduler
