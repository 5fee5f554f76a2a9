#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "devices/backends/level_zero/loader/api.h"

namespace tideline::level_zero {

/// The events of one context. It makes them as they are needed, recycles them, and destroys them
/// with itself. Each is visible to the host, and flushes and invalidates caches for it.
/// Thread-safe.
class EventStore {
 public:
  /// An event that is out on loan.
  struct PooledEvent {
    ze_event_handle_t handle = nullptr;
    ze_device_handle_t counter_device = nullptr;
  };

  explicit EventStore(ze_context_handle_t context) : context_(context) {}

  /// An event that is ready to be signalled: a counter-based one for the in-order lists of
  /// `counter_device`, or if that is null, an ordinary one for any list.
  PooledEvent take(ze_device_handle_t counter_device);

  /// No list signals or waits for the event any more.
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
