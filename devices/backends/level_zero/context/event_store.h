#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "devices/backends/level_zero/loader/api.h"

namespace tideline::level_zero {

/// The event pool of one context. It makes events on demand, recycles them, and destroys them in
/// its destructor. Each event is visible to the host, and flushes and invalidates caches for the
/// host. Thread-safe.
class EventStore {
 public:
  /// An event that is in use.
  struct PooledEvent {
    ze_event_handle_t handle = nullptr;
    ze_device_handle_t counter_device = nullptr;
  };

  explicit EventStore(ze_context_handle_t context) : context_(context) {}

  /// Returns an event that is ready to be signalled: a counter-based event for the in-order lists
  /// of `counter_device`, or an ordinary event for any list if `counter_device` is null.
  PooledEvent take(ze_device_handle_t counter_device);

  /// Resets and recycles an event that no list signals or waits for any more. One that cannot be
  /// reset is not used again.
  void give_back(const PooledEvent& pooled) noexcept;

 private:
  OwnedEvent make_ordinary();
  OwnedEvent make_counter_based(ze_device_handle_t device);

  ze_context_handle_t context_;
  std::mutex mutex_;
  std::vector<OwnedEventPool> pools_;
  std::uint32_t left_in_pool_ = 0;
  std::vector<OwnedEvent> events_;  // After `pools_`, so that they are destroyed first.
  std::map<ze_device_handle_t, std::vector<ze_event_handle_t>> spare_;
};

}  // namespace tideline::level_zero
