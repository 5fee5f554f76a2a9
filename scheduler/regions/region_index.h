#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/small_vector.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

/// An index of items that each cover a region of one buffer, and may overlap. The cost of a search
/// depends only on the items that overlap the searched region. `Item` must be small and ordered.
/// Not thread-safe.
template <class Item>
class RegionIndex {
 public:
  explicit RegionIndex(std::size_t size) : cells_(size) {}

  void insert(const Region& region, const Item& item) {
    update(region, [&](Cell& cell, const Region&) { cell.push_back(item); });
  }

  void erase(const Region& region, const Item& item) {
    update(region, [&](Cell& cell, const Region&) {
      cell.erase_if([&](const Item& other) { return other == item; });
    });
  }

  /// The newest item that covers the byte at `offset` and is `wanted`, or else `Item()`.
  template <class Predicate>
  Item find_at(std::size_t offset, Predicate wanted) const {
    Item found{};
    cells_.inspect(linear(offset, 1), [&](const Cell& cell, std::size_t) {
      for (const Item& item : cell) {
        if (wanted(item)) found = item;
      }
    });
    return found;
  }

  /// The items that overlap `region`, sorted and without duplicates.
  std::vector<Item> overlapping(const Region& region) const {
    std::vector<Item> items;
    cells_.inspect(region, [&](const Cell& cell, std::size_t) {
      items.insert(items.end(), cell.begin(), cell.end());
    });
    std::ranges::sort(items);
    items.erase(std::unique(items.begin(), items.end()), items.end());
    return items;
  }

 private:
  using Cell = SmallVector<Item, 2>;

  template <class Visit>
  void update(const Region& region, Visit visit) {
    cells_.update(region, visit);
    cells_.tidy([](Cell&) {});
  }

  RegionMap<Cell> cells_;
};

}  // namespace tideline::scheduler
