#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tideline::planning {

/// Lists of ids in compressed sparse row form: two flat arrays. The lists are built in order.
struct CsrLists {
  std::size_t size() const { return offsets.size() - 1; }
  std::span<const std::uint32_t> operator[](std::size_t index) const {
    return {items.data() + offsets[index], items.data() + offsets[index + 1]};
  }

  /// Ends a list, which consists of the items that were pushed since the last call.
  void close() { offsets.push_back(static_cast<std::uint32_t>(items.size())); }

  /// Builds the lists from the pairs that `generate(emit)` passes to `emit(list, item)`, keeping
  /// their order. Calls `generate` twice.
  template <class Generate>
  static CsrLists group(std::size_t lists, Generate generate) {
    CsrLists result{std::vector<std::uint32_t>(lists + 2), {}};
    generate([&](std::uint32_t list, std::uint32_t) { ++result.offsets[list + 2]; });
    for (std::size_t i = 2; i < lists + 2; ++i) result.offsets[i] += result.offsets[i - 1];
    result.items.resize(result.offsets.back());
    generate([&](std::uint32_t list, std::uint32_t item) {
      result.items[result.offsets[list + 1]++] = item;
    });
    result.offsets.pop_back();
    return result;
  }

  std::vector<std::uint32_t> offsets = {0};
  std::vector<std::uint32_t> items = {};
};

}  // namespace tideline::planning
