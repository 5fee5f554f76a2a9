#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <tideline/device_context.h>

#include "devices/core/peers.h"
#include "devices/submission/device_queue.h"
#include "scheduler/dependencies/hazards.h"
#include "scheduler/execution/queue_selector.h"
#include "scheduler/memory/memory_space.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// A context that a scheduler runs work on, with the queues and the memory for that. Thread-safe.
class Device final : public DeviceContext {
 public:
  /// `index` is its position among its scheduler's devices.
  Device(const DeviceSpec& spec, const DeviceOptions& options, std::size_t index);

  using DeviceContext::after_wait;

  DeviceCore& core() const { return detail::Internals::core(*this); }
  std::size_t index() const { return index_; }
  const void* wait_domain() const { return wait_domain_; }
  /// See `backend::Device::stall_guard`.
  DriverStallGuard* stall_guard() const { return stall_guard_; }
  /// Null unless it runs C++ code.
  backend::HostExecutor* executor() const { return executor_; }
  /// Null if its tasks work on the host's memory.
  MemorySpace* memory() const { return memory_.get(); }
  MemorySet memory_set() const { return memory_set_; }

  /// Whether it is a `sim` device in checking mode. Its tasks then run on workers, which can look
  /// at their bytes before and after.
  bool checks_accesses() const { return checks_accesses_; }

  /// Whether work in its queues has faulted. It is a hint for where to put work and to get data.
  bool is_lost() const { return is_lost_.load(std::memory_order_relaxed); }
  /// Notes a fault, and returns it with the names of the tasks that were in flight at the first.
  std::exception_ptr note_fault(const std::exception_ptr& fault);

  /// Where its launches, copies and fills go.
  Route compute_route() const {
    return memory_ && !checks_accesses_ ? Route::kCompute : Route::kWorker;
  }
  QueueSelector& queues() { return queues_; }
  const QueueSelector& queues() const { return queues_; }

  /// Whether its queues can copy from the memory of `other`.
  bool can_read(const Device& other) const { return readable_[other.index_]; }
  /// Sets that for each device of its scheduler, before any op is made.
  void set_readable(std::vector<bool> readable) { readable_ = std::move(readable); }

  /// Runs a launch to its end on its executor, with this thread's help.
  void launch_here(const backend::Function& function, const Grid& grid,
                   const ArgumentBlock& arguments);

  /// The ops that have a value of its timeline and have not ended, oldest first.
  std::vector<OpRef> outstanding_ops();

  /// Its copies from the host, as measured when this is first called.
  const LinkSpeed& link_speed();

  /// Calls `function` on this thread, with objects that no other call uses meanwhile.
  void call_native(const std::function<void(NativeContext&)>& function);

  /// What placement has given it, by the steady clock. These order nothing.
  std::atomic<double> booked_until{0};
  std::atomic<std::int64_t> pending_nanoseconds{0};

 private:
  const std::size_t index_;
  const void* const wait_domain_;
  DriverStallGuard* const stall_guard_;
  backend::HostExecutor* const executor_;
  const MemorySet memory_set_;
  const bool checks_accesses_;
  std::atomic<bool> is_lost_{false};
  std::shared_ptr<MemorySpace> memory_;
  std::vector<bool> readable_;

  QueueSelector queues_;

  std::once_flag link_measured_;
  LinkSpeed link_speed_;

  std::mutex mutex_;
  std::exception_ptr fault_;
  std::vector<std::unique_ptr<QueueLocals>> idle_locals_;
};

}  // namespace tideline::scheduler
