#pragma once

#include <chrono>
#include <utility>

#include <tideline/deadline.h>
#include <tideline/export.h>
#include <tideline/internals.h>

namespace tideline {

class DeviceContext;

namespace scheduler {
class Op;
}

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
  ~Task();

  explicit operator bool() const { return op_ != nullptr; }

  /// Blocks until the task has ended. Throws if it failed, was skipped or was cancelled. It is safe
  /// inside another task, with locks held too.
  void wait() const { wait_until(kNoDeadline); }

  /// Returns false if the task did not end in time.
  template <class Rep, class Period>
  bool wait(std::chrono::duration<Rep, Period> timeout) const {
    return wait_until(deadline_after(timeout));
  }
  bool wait_until(Deadline deadline) const;

  /// Whether it has ended, well or not.
  bool done() const;

  /// Skips the task, and whatever needs its results. Returns false if it has started, is in a
  /// device's queue or has ended; a `call` that is running then sees `this_task::cancel_requested`.
  /// For a run of a plan, it does that to each task, and returns whether any was skipped.
  bool cancel() const;

  /// Where it was placed; null for an empty handle or a run. The context lives as long as the
  /// runtime.
  DeviceContext* device() const;

 private:
  friend detail::Internals;

  /// Takes over one handle's share of `op`.
  explicit Task(scheduler::Op* op) : op_(op) {}

  scheduler::Op* op_ = nullptr;
};

}  // namespace tideline
