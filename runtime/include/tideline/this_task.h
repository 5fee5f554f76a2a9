#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <utility>

#include <tideline/export.h>
#include <tideline/internals.h>

namespace tideline {

namespace scheduler {
class Op;
}

/// Keeps a task from ending after its body has returned, such as for I/O that the body started. The
/// task's arguments stay valid, and the task holds no thread. Any thread may end the task.
class TIDELINE_API Completion {
 public:
  Completion() = default;
  Completion(Completion&& other) noexcept : op_(std::exchange(other.op_, nullptr)) {}
  Completion& operator=(Completion other) noexcept {
    std::swap(op_, other.op_);
    return *this;
  }
  /// Fails the task, unless `finish`, `fail` or `cancel` was called.
  ~Completion();

  /// These three let the task end, and leave this object empty. They throw if it is already empty.
  void finish();
  void fail(const std::exception_ptr& error);
  /// Ends the task as cancelled, which `Runtime::wait_all` does not report.
  void cancel();

  /// Whether `Task::cancel` was called since the task started. Once this has returned true, the
  /// task ends as cancelled, unless it fails.
  bool cancel_requested() const;

  /// Sets the text with which `Runtime::explain` describes the task's wait.
  void waits_for(std::string what);

  /// Declares that the task waits for another process, which may in turn wait for a later task of
  /// this runtime. Submission then does not pause at `max_pending` for this task, and a shutdown
  /// may cancel it.
  void waits_for_peer();

 private:
  friend detail::Internals;

  /// Adopts a deferral that the caller has already added to `op`.
  explicit Completion(scheduler::Op* op) : op_(op) {}

  scheduler::Op& checked() const;

  scheduler::Op* op_ = nullptr;
};

/// Functions for use inside the body of a `call`.
namespace this_task {

/// Whether the task or its run was cancelled since it started. Once this has returned true, the
/// task ends as cancelled, unless it throws. Outside of a task, false.
TIDELINE_API bool cancel_requested();

/// The number that the task got from its `Sequence`. Throws outside of a `numbered` task.
TIDELINE_API std::uint64_t number();

/// Defers the task's end until the returned `Completion` is finished. Meanwhile `Runtime::explain`
/// says that the task waits for `what`. Throws outside of a task.
[[nodiscard]] TIDELINE_API Completion defer(std::string what = "its completion");

}  // namespace this_task
}  // namespace tideline
