#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <tideline/deadline.h>
#include <tideline/error.h>

namespace tideline::scheduler {

/// The root cause of a failure, shared by the task that failed and every task skipped for it.
struct Failure {
  explicit Failure(const Error& first, std::shared_ptr<Failure> origin = nullptr)
      : error(first), root(std::move(origin)) {}

  bool is_cancellation() const { return error.code() == ErrorCode::kCancelled; }

  const Error error;
  /// If the task failed because a wait inside it threw: the first failure in that chain of waits.
  const std::shared_ptr<Failure> root;
  /// Whether a wait has thrown this failure.
  std::atomic<bool> seen{false};
};

using FailureRef = std::shared_ptr<Failure>;

/// What a task's waiters and signals get. Tasks that wait for those signals inherit its failure.
class TaskError final : public Error {
 public:
  TaskError(const std::string& message, FailureRef failure)
      : Error(failure->error.code(), message, failure->error.cause()),
        failure_(std::move(failure)) {}

  const FailureRef& failure() const { return failure_; }

 private:
  FailureRef failure_;
};

/// The failures that nobody has seen yet, for `wait_all` to throw and for the log. Thread-safe.
class FailureLog {
 public:
  /// `on_news` is called when `warn_of_overdue` has a new failure to check.
  explicit FailureLog(std::function<void()> on_news) : on_news_(std::move(on_news)) {}

  /// Makes a new first cause. A cancellation is not logged, since nobody has to hear of it.
  FailureRef add(const Error& error) { return add(std::make_shared<Failure>(error)); }

  /// The same for `error`, which the op with `label` has met.
  FailureRef add(ErrorCode code, const std::string& label, const std::exception_ptr& error);

  /// The oldest failure that nobody has seen, which then counts as seen; or null.
  FailureRef take_unseen();

  /// Logs one warning for the failures that have gone unseen for a second. Warnings that follow
  /// each other get rarer, down to one a minute. Returns whether any failure is still to be looked
  /// at.
  bool warn_of_overdue(Deadline now);

  /// Logs one warning for all failures that are still unseen, however recent.
  void warn_of_rest();

 private:
  struct Recent {
    FailureRef failure;
    Deadline time;
  };

  FailureRef add(FailureRef failure);
  void collect_until(Deadline time);
  void warn(std::unique_lock<std::mutex>& lock);

  const std::function<void()> on_news_;
  std::mutex mutex_;
  std::deque<FailureRef> failures_;  // For `take_unseen`.
  std::deque<Recent> recent_;        // Failures that a wait may be about to throw.
  FailureRef first_overdue_;
  std::size_t overdue_ = 0;
  Deadline last_warning_ = {};
  Deadline::duration warning_interval_ = {};
};

}  // namespace tideline::scheduler
