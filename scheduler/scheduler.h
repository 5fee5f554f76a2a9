#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <shared_mutex>
#include <span>
#include <vector>

#include <tideline/timeline_signal.h>

#include "base/process.h"
#include "scheduler/coherence/external_buffers.h"
#include "scheduler/coherence/publisher.h"
#include "scheduler/diagnostics/housekeeper.h"
#include "scheduler/diagnostics/watchdog.h"
#include "scheduler/execution/deferred_submitter.h"
#include "scheduler/execution/device.h"
#include "scheduler/ops/failure.h"
#include "scheduler/ops/op.h"
#include "scheduler/ops/pending_limit.h"
#include "scheduler/ops/quiescence_counter.h"
#include "scheduler/ops/time_point_waits.h"
#include "scheduler/ops/tracer.h"

namespace tideline::scheduler {

/// What orders an op besides its uses.
struct Edges {
  std::span<Op* const> after = {};
  std::span<const TimePoint> time_points = {};
  std::span<const TimePoint> signals = {};

  /// About how much memory they take while their op is pending.
  std::size_t bytes() const {
    constexpr std::size_t kPerTimePoint = 512;
    return after.size() * sizeof(Op*) + (time_points.size() + signals.size()) * kPerTimePoint;
  }
};

/// As in `RuntimeOptions`.
struct SchedulerOptions {
  std::size_t max_pending = 0;
  std::chrono::milliseconds stall_warning = {};
  bool is_synchronous = false;
};

/// The state of one runtime. Ops move each other along, on the threads that submit and end them,
/// and share no lock. Its buffers and plans keep it, but not its devices. Thread-safe.
class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  Scheduler(std::vector<std::unique_ptr<Device>> devices, const SchedulerOptions& options);

  /// Throws if the runtime was destroyed, or is a parent process's.
  void check_usable() const {
    check_process();
    if (is_closed()) throw_invalid("its runtime was destroyed");
  }
  bool is_closed() const { return is_closed_.load(std::memory_order_relaxed); }

  bool is_synchronous() const { return options_.is_synchronous; }
  /// Whether each task of a plan must be an op of its own, for a check or a trace of each.
  bool runs_tasks_singly() const { return runs_tasks_singly_ || tracer_.splits_plans(); }

  /// For a caller who does not know that the runtime lives. It has no devices if it does not.
  std::shared_lock<std::shared_mutex> keep_devices_open() { return std::shared_lock(closing_); }

  const std::vector<std::unique_ptr<Device>>& devices() const { return devices_; }
  /// Null if `context` is not one of its devices.
  Device* find(const DeviceContext& context) const;
  /// Whether any device has memory of its own.
  bool has_device_memory() const { return has_device_memory_; }

  /// Whether an op in a queue must not end before those that it waited for on the device have. A
  /// publication counts on that, and so do two tasks that raise one timeline in turn.
  bool needs_ends_in_order() const {
    return publisher_.has_buffers() || queued_signallers_.load(std::memory_order_relaxed) != 0;
  }

  /// Whether any op has ever failed to write its bytes. Until then, nothing need look for such
  /// bytes.
  bool has_failed_bytes() const { return has_failed_bytes_.load(std::memory_order_relaxed); }
  void note_failed_bytes() { has_failed_bytes_.store(true, std::memory_order_relaxed); }

  QuiescenceCounter& quiescence() { return quiescence_; }
  DeferredSubmitter& deferred_submitter() { return deferred_submitter_; }
  FailureLog& failures() { return failures_; }
  TimePointWaits& time_point_waits() { return time_point_waits_; }
  Housekeeper& housekeeper() { return *housekeeper_; }
  PendingLimit& pending_limit() { return pending_limit_; }
  ExternalBuffers& external_buffers() { return external_buffers_; }
  Publisher& publisher() { return publisher_; }
  Tracer& tracer() { return tracer_; }
  Watchdog& watchdog() { return *watchdog_; }

  /// Memory that the devices copy to and from as fast as they can.
  std::shared_ptr<std::byte> allocate_on_host(std::size_t bytes, std::size_t alignment);
  /// That of the driver that it comes from, or null.
  DriverStallGuard* host_stall_guard() const { return host_stall_guard_; }

  /// Gives a new op its place in the order, and arms it. The caller must be within a `Trampoline`.
  void submit(Op& op, const Edges& edges = {}) noexcept { submit(op, edges, op.uses()); }
  /// The same, for a caller who has the op's uses at hand.
  void submit(Op& op, const Edges& edges, std::span<const Use> uses) noexcept;
  /// Only the edges, and it does not arm it.
  void add_edges(Op& op, const Edges& edges);

  /// Called before an op of the user's is made. It may pause: see `PendingLimit`.
  void wait_for_room() {
    // A task that paused could be the one that the others wait for.
    pending_limit_.wait_for_room([] { return Op::current() == nullptr && !Trampoline::entered(); });
  }
  /// Called before that op is submitted. It keeps `extra_bytes` besides its own block.
  void count_pending(Op& op, std::size_t extra_bytes = 0) {
    op.count_as_pending();
    if (auto charge = pending_limit_.add_task(op.bytes() + extra_bytes)) op.keep(std::move(charge));
  }

  /// Waits until no op is pending, and throws the first failure that nobody has seen.
  void wait_all();

  /// Runs all that can run, cancels the rest, and closes the devices.
  void shut_down() noexcept;

 private:
  /// Waits until no op is active, or until all tasks that have started wait for others.
  void come_to_rest();
  void warn_at_exit();
  void request_completion_event() const;
  void finish();

  const SchedulerOptions options_;
  std::atomic<bool> is_closed_{false};
  std::atomic<bool> has_failed_bytes_{false};  // The links from the failed op order it.
  std::atomic<std::size_t> queued_signallers_{0};
  bool was_at_rest_ = false;  // Only a shutdown uses it.
  std::shared_mutex closing_;
  std::vector<std::unique_ptr<Device>> devices_;
  bool has_device_memory_ = false;
  bool runs_tasks_singly_ = false;
  std::shared_ptr<DeviceMemory> host_allocator_;
  DriverStallGuard* host_stall_guard_ = nullptr;
  Tracer tracer_{devices_};
  FailureLog failures_{[this] { watchdog_->wake(); }};
  TimePointWaits time_point_waits_;
  ExternalBuffers external_buffers_;
  Publisher publisher_{*this};
  QuiescenceCounter quiescence_;
  PendingLimit pending_limit_;
  DeferredSubmitter deferred_submitter_;
  const std::shared_ptr<Housekeeper> housekeeper_ = std::make_shared<Housekeeper>(*this);
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace tideline::scheduler
