#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/small_vector.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

/// Items that each cover a region of one buffer, and may overlap. A search costs what shares bytes
/// with it, whatever the sizes and shapes of the rest. `Item` is small and ordered. Not
/// thread-safe.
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

  /// The newest that has the byte at `offset` and is `wanted`, or else `Item()`.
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

  /// Each once, in order.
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
