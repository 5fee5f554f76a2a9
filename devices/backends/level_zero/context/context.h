#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "devices/backends/level_zero/context/allocation_map.h"
#include "devices/backends/level_zero/context/event_store.h"
#include "devices/backends/level_zero/loader/installation.h"

namespace tideline::level_zero {

/// A Level Zero context. Its devices can share memory and wait for each other. Every object made in
/// the context holds a reference to it, so the context is destroyed last. Thread-safe.
class Context {
 public:
  /// The context that all devices of `driver` share. A new one is made if the previous context is
  /// no longer in use, or has lost a device.
  static std::shared_ptr<Context> shared(const InstalledDriver& driver);

  static std::shared_ptr<Context> create(const InstalledDriver& driver);

  /// The unique `Context` for `handle`. If this call creates the object, it does not own the
  /// handle.
  static std::shared_ptr<Context> adopt(const InstalledDriver& driver, ze_context_handle_t handle);

  /// For the functions above. `owned` is `handle` or null.
  Context(const InstalledDriver& driver, ze_context_handle_t handle, OwnedContext owned);

  ze_context_handle_t handle() const { return handle_; }
  const InstalledDriver& driver() const { return driver_; }
  const DriverFeatures& features() const { return driver_.features; }
  EventStore& events() { return events_; }
  AllocationMap& allocations() { return allocations_; }

  /// Throws if the context or one of its devices is lost. Intel's driver reports a hang only in the
  /// device's status.
  void check_status();

  /// Whether a queue has ever failed. That queue's events may then be dropped before they have
  /// happened.
  bool has_failed() const { return has_failed_.load(); }
  void note_failure() { has_failed_.store(true); }

  /// Intel's driver can crash in the append of a copy of pageable memory, if another thread queries
  /// an event meanwhile. So such an append holds this mutex, and a query shares it.
  std::shared_mutex& mapping_mutex() { return mapping_mutex_; }

  /// An address that stands for `device` within this context, for as long as the context lives.
  const void* key_of(ze_device_handle_t device);

 private:
  ze_result_t status();

  const InstalledDriver& driver_;
  const OwnedContext owned_;
  ze_context_handle_t handle_;
  EventStore events_;
  AllocationMap allocations_;
  std::atomic<bool> has_failed_{false};
  std::shared_mutex mapping_mutex_;
  std::mutex mutex_;
  std::set<ze_device_handle_t> keys_;
  ze_result_t status_ = ZE_RESULT_SUCCESS;  // A lost device stays lost.
};

}  // namespace tideline::level_zero
