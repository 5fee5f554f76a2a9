#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/device_context.h>

#include "base/threading/cache_line.h"
#include "devices/submission/device_queue.h"
#include "scheduler/machine/link_times.h"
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
  /// Whether this is an integrated GPU whose instances are the host's memory, where it can reach
  /// that.
  bool computes_in_host_memory() const {
    return has_own_memory() && !has_memory_limit_ && properties().integrated;
  }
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
  void set_readable(std::vector<bool> readable) {
    readable_ = std::move(readable);
    links_ = std::vector<LinkTimes>(readable_.size());
  }

  /// Runs a launch to its end on the device's executor, with the calling thread's help.
  void launch_here(const backend::Function& function, const Grid& grid,
                   const ArgumentBlock& arguments);

  /// Calls `function` on this thread, with queue-local objects that no other call uses meanwhile.
  void call_native(const std::function<void(NativeContext&)>& function);

  // For placement.

  /// How many work-items the device computes on at once.
  double lanes() const { return lanes_; }
  /// Whether the two are of the same model and size, and so should be equally fast.
  bool is_twin_of(const Device& other) const {
    return lanes() == other.lanes() && properties().name == other.properties().name;
  }
  /// About how many tasks the device's workers are running now.
  std::size_t concurrency() const;
  policies::DeviceSpeed speed() const {
    policies::DeviceSpeed speed = speed_;
    speed.to_host = link_to_host();
    return speed;
  }

  /// The links as they were measured, or else typical ones.
  policies::Link link_to_host() const;
  policies::Link link_from(const Device& source) const;
  /// Where the device's queues note their transfers from `source`. The device itself stands for the
  /// host, in both directions. Only after `set_readable`.
  LinkTimes& link_times(const Device& source) const { return links_[source.index_]; }

  /// The seconds of work that placement has given the device and that has not ended, and when the
  /// last of that work was expected to end, by the steady clock. Both are only hints.
  double backlog() const {
    return static_cast<double>(backlog_nanoseconds_.load(std::memory_order_relaxed)) * 1e-9;
  }
  double booked_until() const { return booked_until_.load(std::memory_order_relaxed); }
  void add_load(std::int64_t nanoseconds, double finish) {
    if (backlog_nanoseconds_.fetch_add(nanoseconds, std::memory_order_relaxed) == 0 ||
        finish > booked_until())
      booked_until_.store(finish, std::memory_order_relaxed);
  }
  /// The seconds of all the load so far that was added when its task was submitted. Of two threads
  /// that add at once, one may go uncounted.
  double submitted_load() const { return submitted_load_.load(std::memory_order_relaxed); }
  void note_submitted_load(double seconds) {
    submitted_load_.store(submitted_load() + seconds, std::memory_order_relaxed);
  }
  void remove_load(std::int64_t nanoseconds) {
    backlog_nanoseconds_.fetch_sub(nanoseconds, std::memory_order_relaxed);
  }
  /// The sum of `DeviceState::measured_load` over the ops that have ended. It may miss some too.
  double ended_load() const { return ended_load_.load(std::memory_order_relaxed); }
  void note_ended_load(double seconds) {
    ended_load_.store(ended_load() + seconds, std::memory_order_relaxed);
  }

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

  const double lanes_;
  const policies::DeviceSpeed speed_;
  mutable std::vector<LinkTimes> links_;  // By source.
  // Each task's end writes the first two of these, so they lie apart from what tasks only read.
  alignas(kCacheLine) std::atomic<std::int64_t> backlog_nanoseconds_{0};
  std::atomic<double> ended_load_{0};
  std::atomic<double> booked_until_{0};
  std::atomic<double> submitted_load_{0};

  std::mutex mutex_;
  std::exception_ptr fault_;
  std::vector<std::unique_ptr<QueueLocals>> idle_locals_;
};

using Devices = std::vector<std::unique_ptr<Device>>;

}  // namespace tideline::scheduler
