#pragma once

#include <chrono>
#include <cstddef>
#include <utility>

#include <tideline/deadline.h>
#include <tideline/export.h>
#include <tideline/internals.h>

namespace tideline {

class DeviceContext;

namespace scheduler {
class Op;
}

/// How a repetition has ended.
struct RoundCount {
  std::size_t count = 0;   ///< The rounds that ran.
  bool converged = false;  ///< The last of them left the flag of `repeat_until` set.

  friend bool operator==(const RoundCount&, const RoundCount&) = default;
};

/// A handle of a submitted task. Dropping it does not affect the task, and it may outlive the
/// runtime. An empty handle counts as done. Its const members are thread-safe.
class TIDELINE_API Task {
 public:
  Task() = default;
  Task(const Task& other);
  Task(Task&& other) noexcept : op_(std::exchange(other.op_, nullptr)) {}
  Task& operator=(Task other) noexcept {
    std::swap(op_, other.op_);
    return *this;
  }
  ~Task() {
    if (op_ != nullptr) release();
  }

  explicit operator bool() const { return op_ != nullptr; }

  /// Blocks until the task has ended. Throws if it failed, was skipped or was cancelled. Another
  /// task may call this, even while it holds locks. If this task is ready and on the waiter's
  /// device, the waiter runs it.
  void wait() const { wait_until(kNoDeadline); }

  /// Returns false if the task did not end in time.
  template <class Rep, class Period>
  bool wait(std::chrono::duration<Rep, Period> timeout) const {
    return wait_until(deadline_after(timeout));
  }
  bool wait_until(Deadline deadline) const;

  /// Whether the task has ended, successfully or not.
  bool done() const;

  /// Skips the task and all tasks that need its results. Returns false if the task has started, is
  /// in a device's queue or has ended. A running `call` then sees `this_task::cancel_requested`.
  /// For a run of a plan, this cancels each task, and returns whether any was skipped.
  bool cancel() const;

  /// Like `cancel`, but spoils nothing: a task or run that has not started ends well at once, and
  /// leaves its views as they were. Later users of those views wait only for earlier users. The
  /// task's signals, and tasks `.after()` it, still wait for all that it followed. A repetition
  /// ends well after its current round. Returns false, and changes nothing, if it is too late.
  bool withdraw() const;

  /// Waits for a run of `Plan::repeat` or `Plan::repeat_until`, and tells how it has ended. Throws
  /// as `wait` does, and for any other task.
  RoundCount rounds() const;

  /// The device that the task is placed on, or null for an empty handle or a run. If that choice is
  /// still open, this makes it. The context lives as long as the runtime.
  DeviceContext* device() const;

 private:
  friend detail::Internals;

  /// Adopts a handle reference that the caller has already added to `op`.
  explicit Task(scheduler::Op* op) : op_(op) {}

  void release() noexcept;

  scheduler::Op* op_ = nullptr;
};

}  // namespace tideline
