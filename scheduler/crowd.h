#pragma once

#include <cstddef>
#include <map>

#include "scheduler/hazard_cell.h"
#include "scheduler/hazard_ref.h"
#include "scheduler/region_map.h"

namespace tideline::scheduler {

/// The readers of one buffer, when many are pending and their regions cut each other up.
///
/// It has a map for each scale. A range is split, as in a segment tree, into runs of aligned units
/// of 1, 16, 256... bytes, and a tile goes with those of its size. So a read touches few cells, and
/// never cuts one of a much larger read. Not thread-safe.
class Crowd {
 public:
  using Cell = HazardCell<HazardRef>;  ///< With no writer.

  /// It does not disperse before `least_stay` changes, which pay for gathering it.
  Crowd(std::size_t size, std::size_t least_stay)
      : size_(size), changes_to_sweep_(least_stay + kFewChanges) {}

  void add(const HazardRef& reader, const Region& region);

  /// Calls `visit(cell, part)` for the readers of `region`, and forgets that they read it.
  template <class Visit>
  void take(const Region& region, Visit visit) {
    for (auto& [scale, layer] : layers_) {
      layer.update(region, [&](Cell& cell, const Region& part) {
        if (!cell.readers.empty()) visit(cell, part);
        cell.readers.reset();
      });
    }
  }

  /// Calls `visit(cell, bytes)` for all.
  template <class Visit>
  void inspect(Visit visit) const {
    for (const auto& [scale, layer] : layers_) layer.inspect(linear(0, size_), visit);
  }

  /// To be called after each change. Now and then it forgets the readers that have ended, at a
  /// constant cost for each call, and says whether none is left.
  bool has_dispersed();

 private:
  static constexpr std::size_t kFewChanges = 64;

  void note(const HazardRef& reader, const Region& region, int scale);

  const std::size_t size_;
  std::map<int, RegionMap<Cell>> layers_;  // Those of tiles have negative keys.
  std::size_t changes_to_sweep_;
};

}  // namespace tideline::scheduler
