#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/device_context.h>

#include "devices/submission/device_queue.h"
#include "scheduler/machine/queue_selector.h"
#include "scheduler/machine/route.h"
#include "scheduler/policies/cost_model.h"
#include "scheduler/regions/hazard_cell.h"

namespace tideline::scheduler {

/// A device of a runtime: a `DeviceContext` with the queues that the scheduler uses. Thread-safe.
class Device final : public DeviceContext {
 public:
  /// `index` is the device's position in its runtime's list.
  Device(const DeviceSpec& spec, const DeviceOptions& options, std::size_t index);

  using DeviceContext::after_wait;

  DeviceCore& core() const { return detail::Internals::core(*this); }
  std::size_t index() const { return index_; }
  /// Queues of devices with the same wait domain can wait for each other without the host.
  const void* wait_domain() const { return wait_domain_; }
  /// See `backend::Device::stall_guard`.
  DriverStallGuard* stall_guard() const { return stall_guard_; }
  /// Null unless the device runs C++ code.
  backend::HostExecutor* executor() const { return executor_; }
  /// False if the device's tasks work on the host's memory.
  bool has_own_memory() const { return memory_set_ != kHostMemory; }
  bool has_memory_limit() const { return has_memory_limit_; }
  MemorySet memory_set() const { return memory_set_; }

  /// Whether this is a `sim` device in checking mode. Its tasks then run on workers, which can
  /// compare their bytes before and after.
  bool checks_accesses() const { return checks_accesses_; }

  /// Whether work in the device's queues has faulted. This is a hint for where to put work and
  /// where to get data.
  bool is_lost() const { return is_lost_.load(std::memory_order_relaxed); }
  /// Marks the device as lost. Returns `explain()`, which is called only for the first fault.
  std::exception_ptr note_fault(const std::function<std::exception_ptr()>& explain);

  /// Where the device's launches, copies and fills go.
  Route compute_route() const {
    return has_own_memory() && !checks_accesses_ ? Route::kCompute : Route::kWorker;
  }
  QueueSelector& queues() { return queues_; }
  const QueueSelector& queues() const { return queues_; }

  /// Whether this device's queues can copy from the memory of `other`.
  bool can_read(const Device& other) const { return readable_[other.index_]; }
  /// Sets `can_read` for each device of the runtime, before any op is made.
  void set_readable(std::vector<bool> readable) { readable_ = std::move(readable); }

  /// Runs a launch to its end on the device's executor, with the calling thread's help.
  void launch_here(const backend::Function& function, const Grid& grid,
                   const ArgumentBlock& arguments);

  /// Calls `function` on this thread, with queue-local objects that no other call uses meanwhile.
  void call_native(const std::function<void(NativeContext&)>& function);

  /// For placement. The link to the host is a typical one until `measure_link` has returned.
  const policies::DeviceSpeed& speed() const { return *speed_.load(std::memory_order_acquire); }
  /// The first call takes a few milliseconds.
  void measure_link();

  /// The work that placement has given the device, by the steady clock. Both are only hints.
  std::atomic<double> booked_until{0};
  std::atomic<std::int64_t> pending_nanoseconds{0};

 private:
  const std::size_t index_;
  const void* const wait_domain_;
  DriverStallGuard* const stall_guard_;
  backend::HostExecutor* const executor_;
  const MemorySet memory_set_;
  const bool has_memory_limit_;
  const bool checks_accesses_;
  std::atomic<bool> is_lost_{false};
  std::vector<bool> readable_;

  QueueSelector queues_;

  std::once_flag link_measured_;
  const policies::DeviceSpeed typical_speed_;
  policies::DeviceSpeed measured_speed_;
  std::atomic<const policies::DeviceSpeed*> speed_{&typical_speed_};

  std::mutex mutex_;
  std::exception_ptr fault_;
  std::vector<std::unique_ptr<QueueLocals>> idle_locals_;
};

using Devices = std::vector<std::unique_ptr<Device>>;

}  // namespace tideline::scheduler
