#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <shared_mutex>

#include "scheduler/machine/device.h"
#include "scheduler/ops/failure.h"
#include "scheduler/ops/pending_limit.h"
#include "scheduler/ops/quiescence_counter.h"
#include "scheduler/ops/time_point_waits.h"
#include "scheduler/ops/tracer.h"

namespace tideline::scheduler {

class Op;

/// Takes an op from the moment when it is ready to its end. `Dispatcher` is the implementation.
class OpRunner {
 public:
  enum class Caller : std::uint8_t {
    kWorker,  ///< It will look for another job next.
    kWaiter,  ///< A task that waits for the op, and answers for the forks that the op leaves.
    kOther,
  };

  /// Takes the next `Op::Step`.
  virtual void advance(Op& op) noexcept = 0;
  /// Runs and finishes an op that the calling thread has taken or reclaimed.
  virtual void execute(Op& op, Caller caller) noexcept = 0;
  /// Writes the op's commands into a device's queue, whose lock is held.
  virtual void encode(Op& op, Encoder& encoder) noexcept = 0;
  /// The op's commands have ended, with `fault` if that is not null.
  virtual void on_queue_end(Op& op, const std::exception_ptr& fault) noexcept = 0;
  /// Reports the result of an op whose body is destroyed, and retires the op. Needs a `Trampoline`.
  virtual void finish(Op& op) noexcept = 0;

 protected:
  ~OpRunner() = default;
};

/// What all ops of one runtime share. `Scheduler` derives from it. Thread-safe.
class OpContext : public std::enable_shared_from_this<OpContext> {
 public:
  /// Empty once the runtime is destroyed.
  const Devices& devices() const { return devices_; }
  /// Keeps `devices` from being cleared, for a caller who does not know that the runtime lives.
  std::shared_lock<std::shared_mutex> keep_devices_open() { return std::shared_lock(closing_); }

  OpRunner& runner() const { return *runner_; }
  void set_runner(OpRunner& runner) { runner_ = &runner; }

  /// When the last search began that found no cycle among the ops. Waiters share such a search.
  std::atomic<Deadline>& free_of_cycles_at() { return free_of_cycles_at_; }
  FailureLog& failures() { return failures_; }
  PendingLimit& pending_limit() { return pending_limit_; }
  QuiescenceCounter& quiescence() { return quiescence_; }
  TimePointWaits& time_point_waits() { return time_point_waits_; }
  Tracer& tracer() { return tracer_; }

 protected:
  OpContext(Devices devices, std::size_t max_pending, PendingLimit::Hooks pending_hooks,
            std::function<void()> on_failure)
      : devices_(std::move(devices)),
        failures_(std::move(on_failure)),
        pending_limit_(quiescence_, max_pending, std::move(pending_hooks)) {}
  ~OpContext() = default;

  void close_devices() {
    const std::lock_guard lock(closing_);
    devices_.clear();
  }

 private:
  OpRunner* runner_ = nullptr;
  Devices devices_;
  std::shared_mutex closing_;
  Tracer tracer_{devices_};
  std::atomic<Deadline> free_of_cycles_at_{Deadline()};
  FailureLog failures_;
  TimePointWaits time_point_waits_;
  QuiescenceCounter quiescence_;
  PendingLimit pending_limit_;
};

}  // namespace tideline::scheduler
