#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>

#include <tideline/timeline_signal.h>

#include "base/process.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/diagnostics/housekeeper.h"
#include "scheduler/diagnostics/watchdog.h"
#include "scheduler/execution/dispatcher.h"
#include "scheduler/execution/prelude.h"
#include "scheduler/machine/estimator.h"
#include "scheduler/memory/idle_scratch.h"
#include "scheduler/ops/op.h"
#include "scheduler/splitting/fold_kernels.h"
#include "scheduler/splitting/partial_pool.h"

namespace tideline::scheduler {

/// What orders an op besides its uses.
struct Edges {
  std::span<Op* const> after = {};
  std::span<const TimePoint> time_points = {};
  std::span<const TimePoint> signals = {};
  Prelude* prelude = nullptr;
  bool is_chunk = false;
  /// A chunk that is to run before this one, unless it could hold this one up for long. Its failure
  /// does not matter.
  Op* ahead = nullptr;

  /// About how much memory the edges take while their op is pending.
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
  bool learns = false;
};

/// Owns and wires the stages of one runtime, and shuts them down. There is no scheduling thread and
/// no global lock: ops advance on the threads that submit them and that end their predecessors.
///
/// Buffers and plans keep the scheduler alive, but its devices close with the runtime. Thread-safe.
class Scheduler final : public OpContext {
 public:
  Scheduler(Devices opened, const SchedulerOptions& options);

  std::shared_ptr<Scheduler> share() { return {shared_from_this(), this}; }

  /// Throws if the runtime was destroyed, or belongs to a parent process.
  void check_usable() const {
    check_process();
    if (is_closed()) throw_invalid("its runtime was destroyed");
  }
  bool is_closed() const { return is_closed_.load(std::memory_order_relaxed); }

  /// Whether each task of a plan must be an op of its own, so that each is waited for or traced.
  bool runs_tasks_singly() { return is_synchronous_ || tracer().splits_plans(); }

  /// Null if `context` is not one of the scheduler's devices.
  Device* find(const DeviceContext& context) const;
  MemorySpace* memory_space(const Device& device) const { return dispatcher_.memory_space(device); }

  BufferContext& buffers() { return buffers_; }
  Estimator& estimator() { return estimator_; }
  IdleScratch& idle_scratch() { return idle_scratch_; }
  FoldKernels& fold_kernels() { return fold_kernels_; }
  PartialPool& partial_pool() { return partial_pool_; }
  Watchdog& watchdog() { return watchdog_; }

  /// Called before an op of the user's is created. It may pause: see `PendingLimit`.
  void wait_for_room() {
    // A task that paused could be the one that the others wait for.
    pending_limit().wait_for_room(
        [] { return Op::current() == nullptr && !Trampoline::entered(); });
  }

  /// Gives a new op its dependencies, and commits it. `uses` are the op's. Needs a `Trampoline`.
  void submit(Op& op, std::span<const Use> uses, const Edges& edges = {}) noexcept;
  /// The part of `submit` that tells the op's device which data it will need.
  void announce_uses(Op& op) {
    if (op.device() != nullptr && op.device()->has_own_memory())
      memory_space(*op.device())->expect(op);
  }
  /// The part of `submit` that concerns `edges`.
  void add_edges(Op& op, const Edges& edges);

  /// Waits until no op is pending, and throws the first failure that nobody has seen.
  void wait_all();

  /// Runs all that can run, cancels the rest, and closes the devices.
  void shut_down() noexcept;

 private:
  void come_to_rest();
  void warn_at_exit();
  void request_completion_events() const;
  void drain();

  std::atomic<bool> is_closed_{false};
  const bool is_synchronous_;
  bool was_at_rest_ = false;  // Only a shutdown uses it.
  Estimator estimator_;
  IdleScratch idle_scratch_;
  BufferContext buffers_{*this};
  Dispatcher dispatcher_;
  FoldKernels fold_kernels_{devices()};
  PartialPool partial_pool_;
  const std::shared_ptr<Housekeeper> housekeeper_ = std::make_shared<Housekeeper>(buffers_);
  Watchdog watchdog_;
};

}  // namespace tideline::scheduler
