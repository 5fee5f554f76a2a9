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

/// A part of a read, and the scale of the units that it is made of.
struct ScaledPart {
  using Scale = std::pair<int, int>;

  Scale scale;
  Region region;
};

/// A range of a buffer of `size` bytes, split as in a segment tree into runs of aligned units of 1,
/// 16, 256... bytes. Or a tile, split so along both axes, with units of 1, 4, 16...
SmallVector<ScaledPart, 8> split_by_scale(const Region& region, std::size_t size);

/// A scale for whole tiles of about this one's size.
ScaledPart::Scale scale_of_whole(const Region& tile);

/// The readers of one buffer, when many are pending and their regions cut each other up.
///
/// It has a map for each scale, so a read touches few cells, and never cuts one of a much larger
/// read. `Ref` is as in `HazardCell`. Not thread-safe.
template <class Ref>
class ReaderIndex {
 public:
  using Cell = HazardCell<Ref>;  ///< With no writer.

  /// It does not disperse before `least_stay` changes, which pay for gathering it.
  explicit ReaderIndex(std::size_t size, std::size_t least_stay = 0)
      : size_(size), changes_to_sweep_(least_stay + kFewChanges) {}

  void add(const Ref& reader, const Region& region) {
    // The tiles of most programs are equal or disjoint, and a split would only multiply them.
    if (!is_contiguous(region) && !is_cut_up(layer(scale_of_whole(region)), region))
      return note(reader, {scale_of_whole(region), region});
    for (const ScaledPart& part : split_by_scale(region, size_)) note(reader, part);
  }

  /// Calls `merge(readers)` for each long list of readers of `region`, to replace them with a join.
  /// Otherwise each of many small writes would copy that list, and follow all of it.
  template <class Merge>
  void shorten_lists(const Region& region, Merge merge) {
    for (auto& [scale, cells] : layers_) {
      cells.for_each_uncut(region, [&](Cell& cell) {
        if (cell.readers.size() > kFewJoinInputs) merge(cell.readers);
      });
    }
  }

  /// Calls `visit(cell, part)` for the readers of `region`, and forgets that they read it.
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

  /// Calls `visit(cell, bytes)` for all.
  template <class Visit>
  void inspect(Visit visit) const {
    for (const auto& [scale, cells] : layers_) cells.inspect(linear(0, size_), visit);
  }

  /// To be called after each change. Now and then it forgets the readers that `has_ended`, at a
  /// constant cost for each call, and says whether none is left.
  template <class Predicate>
  bool is_empty_after_change(Predicate has_ended) {
    return --changes_to_sweep_ == 0 && sweep(has_ended);
  }

  /// The same, at once.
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
