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

/// Keeps a task from ending after its body has returned, as for I/O that the body started. The
/// task's arguments stay valid, and it holds no thread. Any thread may end it.
class TIDELINE_API Completion {
 public:
  Completion() = default;
  Completion(Completion&& other) noexcept : op_(std::exchange(other.op_, nullptr)) {}
  Completion& operator=(Completion other) noexcept {
    std::swap(op_, other.op_);
    return *this;
  }
  /// If none of the next three was called, the task fails.
  ~Completion();

  /// Each lets the task end, and leaves this empty. They throw if it is empty already.
  void finish();
  void fail(const std::exception_ptr& error);
  /// The task ends as a cancelled one, which `Runtime::wait_all` does not report.
  void cancel();

  /// Whether `Task::cancel` was called since the task started. Once this has returned true, the
  /// task ends as cancelled, unless it fails.
  bool cancel_requested() const;

  /// Sets what `Runtime::explain` says that the task waits for.
  void waits_for(std::string what);

  /// Says that it waits for another process, which may in turn wait for a task of this runtime. It
  /// then keeps neither `max_pending` from letting that be submitted, nor a shutdown from
  /// cancelling it.
  void waits_for_peer();

 private:
  friend detail::Internals;

  /// Takes over one deferral of `op`.
  explicit Completion(scheduler::Op* op) : op_(op) {}

  scheduler::Op& checked() const;

  scheduler::Op* op_ = nullptr;
};

/// For the body of a `call`.
namespace this_task {

/// Whether the task or its run was cancelled since it started. Once this has returned true, the
/// task ends as cancelled, unless it throws. Outside of a task, false.
TIDELINE_API bool cancel_requested();

/// What the task got from its `Sequence`. Outside of a task that is `numbered`, it throws.
TIDELINE_API std::uint64_t number();

/// The task ends only once the result is finished too. `Runtime::explain` says that it waits for
/// `what`. Outside of a task, it throws.
[[nodiscard]] TIDELINE_API Completion defer(std::string what = "its completion");

}  // namespace this_task
}  // namespace tideline
