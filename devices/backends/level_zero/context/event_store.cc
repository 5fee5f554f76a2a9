#include "devices/backends/level_zero/context/event_store.h"

#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

constexpr std::uint32_t kEventsPerPool = 128;

/// An event's waiter may be the host, or a peer that reads host memory. The host scope includes the
/// device scope.
constexpr ze_event_scope_flags_t kScope = ZE_EVENT_SCOPE_FLAG_HOST;

}  // namespace

EventStore::PooledEvent EventStore::take(ze_device_handle_t counter_device) {
  const std::lock_guard lock(mutex_);
  std::vector<ze_event_handle_t>& spare = spare_[counter_device];
  if (spare.empty()) {
    events_.push_back(counter_device ? make_counter_based(counter_device) : make_ordinary());
    spare.reserve(events_.capacity());  // So that `give_back` cannot fail.
    return {events_.back().get(), counter_device};
  }
  const PooledEvent pooled{spare.back(), counter_device};
  spare.pop_back();
  return pooled;
}

void EventStore::give_back(const PooledEvent& pooled) noexcept {
  if (pooled.counter_device == nullptr &&
      api().zeEventHostReset(pooled.handle) != ZE_RESULT_SUCCESS)
    return;
  const std::lock_guard lock(mutex_);
  spare_[pooled.counter_device].push_back(pooled.handle);
}

OwnedEvent EventStore::make_ordinary() {
  if (left_in_pool_ == 0) {
    auto pool = typed<ze_event_pool_desc_t>(ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
    pool.flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
    pool.count = kEventsPerPool;
    // A pool that names no device serves them all.
    pools_.push_back(
        TIDELINE_ZE_CREATE(OwnedEventPool, zeEventPoolCreate, context_, &pool, 0U, nullptr));
    left_in_pool_ = kEventsPerPool;
  }
  auto event = typed<ze_event_desc_t>(ZE_STRUCTURE_TYPE_EVENT_DESC);
  event.index = --left_in_pool_;
  event.signal = event.wait = kScope;
  return TIDELINE_ZE_CREATE(OwnedEvent, zeEventCreate, pools_.back().get(), &event);
}

OwnedEvent EventStore::make_counter_based(ze_device_handle_t device) {
  auto event = typed<ze_event_counter_based_desc_t>(ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC);
  event.flags = ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE;
  event.signal = event.wait = kScope;
  return TIDELINE_ZE_CREATE(OwnedEvent, zeEventCounterBasedCreate, context_, device, &event);
}

}  // namespace tideline::level_zero
