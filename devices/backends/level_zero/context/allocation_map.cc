#include "devices/backends/level_zero/context/allocation_map.h"

#include <algorithm>
#include <mutex>

namespace tideline::level_zero {

void AllocationMap::add(const Block& block) {
  const std::lock_guard lock(mutex_);
  by_end_.emplace(block.start + std::max<std::size_t>(block.bytes, 1), block);
}

void* AllocationMap::remove(const void* pointer) {
  const std::lock_guard lock(mutex_);
  ++removed_;
  return by_end_.extract(by_end_.upper_bound(pointer)).mapped().start;
}

std::optional<AllocationMap::Block> AllocationMap::find(const void* pointer) const {
  const std::shared_lock lock(mutex_);
  const auto next = by_end_.upper_bound(pointer);
  if (next == by_end_.end() || pointer < next->second.start) return std::nullopt;
  return next->second;
}

}  // namespace tideline::level_zero
