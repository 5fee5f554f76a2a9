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

  /// Calls `visit(index)` once for each that overlaps `region`. It may for others too, if they or
  /// `region` run over the end of a row or are tiles of another pitch than the first.
  template <class Visit>
  void for_each_near(const Region& region, Visit visit) const {
    tree_.any_of(bounds_of(region), [&](const BoxTree::Leaf& leaf) {
      for (const std::uint32_t index : static_cast<const Bucket&>(leaf).indices) visit(index);
      return false;
    });
  }

 private:
  /// The regions that have one box.
  struct Bucket : BoxTree::Leaf {
    std::span<const std::uint32_t> indices;
  };

  Box bounds_of(const Region& region) const;

  std::size_t pitch_ = PTRDIFF_MAX;  // With no tile, all is in one row.
  std::vector<std::uint32_t> indices_;
  std::vector<Bucket> buckets_;
  BoxTree tree_;
};

}  // namespace tideline::scheduler
