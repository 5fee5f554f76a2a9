#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <tideline/error.h>

namespace tideline::scheduler {

/// A first cause. The task that met it, and every task that is skipped for it, share it.
struct Failure {
  explicit Failure(const Error& first, std::shared_ptr<Failure> origin = nullptr)
      : error(first), root(std::move(origin)) {}

  bool is_cancellation() const { return error.code() == ErrorCode::kCancelled; }

  const Error error;
  /// If the task failed because a wait inside it threw: the first failure in that chain of waits.
  const std::shared_ptr<Failure> root;
  /// Whether a wait has thrown it. It orders nothing.
  std::atomic<bool> seen{false};
};

using FailureRef = std::shared_ptr<Failure>;

/// What a task's waiters and signals get. Tasks behind those signals find the first cause in it.
class TaskError final : public Error {
 public:
  TaskError(const std::string& message, FailureRef failure)
      : Error(failure->error.code(), message, failure->error.cause()),
        failure_(std::move(failure)) {}

  const FailureRef& failure() const { return failure_; }

 private:
  FailureRef failure_;
};

/// The failures that `wait_all` still has to report. Thread-safe.
class FailureLog {
 public:
  /// Notes a new first cause. Nobody has to hear of a cancellation.
  FailureRef add(const Error& error) { return add(std::make_shared<Failure>(error)); }

  /// The same for `error`, which the op with `label` has met.
  FailureRef add(ErrorCode code, const std::string& label, const std::exception_ptr& error);

  /// The oldest failure that nobody has seen, which then counts as seen; or null.
  FailureRef take_unseen();

 private:
  FailureRef add(FailureRef failure);

  std::mutex mutex_;
  std::deque<FailureRef> failures_;
};

}  // namespace tideline::scheduler
