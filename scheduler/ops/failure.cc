#include "scheduler/ops/failure.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"

namespace tideline::scheduler {

FailureRef FailureLog::add(ErrorCode code, const std::string& label,
                           const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const TaskError& awaited) {
    // Each task of a chain names only the first cause, or the messages would grow along the chain.
    const FailureRef& root = awaited.failure()->root ? awaited.failure()->root : awaited.failure();
    const std::exception_ptr& cause = root->error.cause();
    return add(
        std::make_shared<Failure>(Error(code, label + ": " + root->error.what(),
                                        cause ? cause : std::make_exception_ptr(root->error)),
                                  root));
  } catch (...) {
    return add({code, label + ": " + describe(error), error});
  }
}

FailureRef FailureLog::add(FailureRef failure) {
  constexpr std::size_t kMostKept = 256;
  if (failure->is_cancellation()) return failure;

  std::unique_lock lock(mutex_);
  std::erase_if(failures_, [](const FailureRef& old) { return old->seen.load(); });
  if (failures_.size() < kMostKept) failures_.push_back(failure);
  const bool is_news = recent_.empty();
  recent_.push_back({failure, Deadline::clock::now()});
  lock.unlock();
  log(LogLevel::kDebug, "{}", failure->error.what());
  if (is_news) on_news_();
  return failure;
}

void FailureLog::collect_until(Deadline time) {
  for (; !recent_.empty() && (recent_.front().time <= time || recent_.front().failure->seen.load());
       recent_.pop_front()) {
    const FailureRef& failure = recent_.front().failure;
    if (!failure->seen.load() && overdue_++ == 0) first_overdue_ = failure;
  }
}

/// Releases `lock` before it logs.
void FailureLog::warn(std::unique_lock<std::mutex>& lock) {
  const FailureRef first = std::move(first_overdue_);
  const std::size_t count = std::exchange(overdue_, 0);
  lock.unlock();
  if (count == 1) log(LogLevel::kWarning, "nobody waited for a failure: {}", first->error.what());
  if (count > 1) {
    log(LogLevel::kWarning, "nobody waited for {} failures, of which the first is: {}", count,
        first->error.what());
  }
}

bool FailureLog::warn_of_overdue(Deadline now) {
  constexpr Deadline::duration kGrace = std::chrono::seconds(1);
  constexpr Deadline::duration kLongestInterval = std::chrono::minutes(1);
  std::unique_lock lock(mutex_);
  collect_until(now - kGrace);
  const Deadline::duration silence = now - last_warning_;
  if (overdue_ == 0 || silence < warning_interval_) return overdue_ != 0 || !recent_.empty();
  const bool has_calmed = silence > 2 * warning_interval_;
  warning_interval_ = has_calmed ? kGrace : std::min(2 * warning_interval_, kLongestInterval);
  last_warning_ = now;
  warn(lock);
  return true;
}

void FailureLog::warn_of_rest() {
  std::unique_lock lock(mutex_);
  collect_until(kNoDeadline);
  warn(lock);
}

FailureRef FailureLog::take_unseen() {
  const std::lock_guard lock(mutex_);
  while (!failures_.empty()) {
    FailureRef failure = std::move(failures_.front());
    failures_.pop_front();
    if (!failure->seen.exchange(true)) return failure;
  }
  return nullptr;
}

}  // namespace tideline::scheduler
