#include "scheduler/execution/block_distribution.h"

#include <algorithm>

#include "base/small_vector.h"
#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {

const Use* written_slice(std::span<const Use> uses) {
  const auto written_bytes = [](const Use& use) {
    return is_writing(use.mode) && !use.buffer->directory().is_slab() ? use.region.bytes() : 0;
  };
  const auto largest = std::ranges::max_element(uses, {}, written_bytes);
  if (largest == uses.end() || written_bytes(*largest) == 0) return nullptr;
  return written_bytes(*largest) <= largest->buffer->size() / 2 ? &*largest : nullptr;
}

Device* block_owner(const Use& slice, const Device& like, std::span<Device* const> candidates) {
  SmallVector<Device*, 8> twins;
  for (Device* device : candidates) {
    if (device->has_own_memory() && device->is_twin_of(like)) twins.push_back(device);
  }
  const std::size_t middle = (slice.region.offset + end_of(slice.region) - 1) / 2;
  return twins.size() < 2 ? nullptr : twins[middle * twins.size() / slice.buffer->size()];
}

}  // namespace tideline::scheduler
