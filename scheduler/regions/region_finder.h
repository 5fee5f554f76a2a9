#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "scheduler/regions/box_tree.h"
#include "scheduler/regions/region.h"

namespace tideline::scheduler {

/// Searches a fixed list of regions of one buffer, which may overlap. Thread-safe.
class RegionFinder {
 public:
  explicit RegionFinder(std::span<const Region> regions);

  /// Calls `visit(index)` once for each region that overlaps `region`. There may be false positives
  /// if either region runs over the end of a row, or is a tile of another pitch than the list's
  /// first tile.
  template <class Visit>
  void for_each_near(const Region& region, Visit visit) const {
    tree_.any_of(bounds_of(region), [&](const BoxTree::Leaf& leaf) {
      for (const std::uint32_t index : static_cast<const Bucket&>(leaf).indices) visit(index);
      return false;
    });
  }

 private:
  /// The regions that have the same bounding box.
  struct Bucket : BoxTree::Leaf {
    std::span<const std::uint32_t> indices;
  };

  Box bounds_of(const Region& region) const;

  std::size_t pitch_ = PTRDIFF_MAX;  // With no tile, the whole buffer is one row.
  std::vector<std::uint32_t> indices_;
  std::vector<Bucket> buckets_;
  BoxTree tree_;
};

}  // namespace tideline::scheduler
