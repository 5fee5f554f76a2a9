#include "timeline/host_signal.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/job.h"

namespace tideline {
namespace {

[[noreturn]] void throw_failure(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error&) {
    throw;
  } catch (...) {
    throw Error(ErrorCode::kTaskFailed, "the timeline failed: " + describe(error), error);
  }
}

}  // namespace

void Sleeper::Waker::operator()(const std::exception_ptr&) const {
  if (const std::shared_ptr<Sleeper> alive = sleeper.lock()) {
    alive->is_woken_.store(true);
    alive->event_.notify();
  }
}

std::uint64_t HostSignal::current_word() const {
  const std::uint64_t value = unpublished_value();
  return std::max(value, fetch_max(word_, value));
}

std::uint64_t HostSignal::do_value() const {
  const std::uint64_t value = current_word();
  if (!failed_.load()) return value;
  // A `signal` that raced with the failure may have raised `word_`, and does not count.
  const std::lock_guard lock(mutex_);
  return failed_at_;
}

std::uint64_t HostSignal::raise_to(std::uint64_t value) {
  const std::uint64_t previous = fetch_max(word_, value);
  if (value >= least_awaited_.load()) release_waiters();
  return previous;
}

void HostSignal::do_signal(std::uint64_t value) {
  std::uint64_t previous = raise_to(value);
  if (failed_.load()) {
    const std::lock_guard lock(mutex_);
    if (value > failed_at_) {
      throw_invalid("cannot signal {} on a timeline that has failed: {}", value, describe(error_));
    }
    previous = failed_at_;
  }
  if (value < previous)
    throw_invalid("cannot signal {}: the timeline is at {} and only rises", value, previous);
}

void HostSignal::do_fail(std::exception_ptr error) {
  {
    const std::lock_guard lock(mutex_);
    if (error_) return;
    error_ = std::move(error);
    // The flag is set first, so `failed_at_` covers every value that a reader saw before the flag.
    failed_.store(true);
    failed_at_ = current_word();
  }
  release_waiters();
}

std::exception_ptr HostSignal::outcome(std::uint64_t value) const {
  if (!failed_.load()) return nullptr;
  const std::lock_guard lock(mutex_);
  return value > failed_at_ ? error_ : nullptr;
}

HostSignal::Waiters::iterator HostSignal::add_waiter(std::uint64_t value,
                                                     Callback& callback) const {
  if (value < least_awaited_.load()) least_awaited_.store(value);
  if (error_ || current_word() >= value) return waiters_.end();
  if (waiters_.size() >= prune_at_) {
    std::erase_if(waiters_, [](const auto& waiter) {
      const auto* waker = waiter.second.template target<Sleeper::Waker>();
      return waker != nullptr && waker->sleeper.expired();
    });
    prune_at_ = 2 * waiters_.size() + 16;
  }
  return waiters_.emplace(Subscription{value, ++last_serial_}, std::move(callback)).first;
}

void HostSignal::release_waiters() {
  Waiters released;
  std::exception_ptr error;
  std::uint64_t reached = 0;
  {
    const std::lock_guard lock(mutex_);
    error = error_;
    reached = error ? failed_at_ : word_.load();
    while (!waiters_.empty() && (error || waiters_.begin()->first.value <= reached)) {
      released.insert(released.end(), waiters_.extract(waiters_.begin()));
    }
    least_awaited_.store(waiters_.empty() ? kNobody : waiters_.begin()->first.value);
  }
  // One scope for all callbacks, so the tasks that they release start in order of priority.
  const Trampoline scope;
  for (const auto& [subscription, callback] : released) {
    try {
      callback(subscription.value > reached ? error : nullptr);
    } catch (...) {
      log(LogLevel::kError, "a callback for value {} of a timeline threw: {}", subscription.value,
          describe(std::current_exception()));
    }
  }
}

HostSignal::Subscription HostSignal::subscribe(std::uint64_t value, Callback callback) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto entry = add_waiter(value, callback); entry != waiters_.end())
      return entry->first;
  }
  callback(outcome(value));
  return {};
}

void HostSignal::unsubscribe(const Subscription& subscription) {
  Waiters::node_type entry;  // The callback is destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  entry = waiters_.extract(subscription);
}

void HostSignal::do_when_reached(std::uint64_t value, Callback callback) {
  subscribe(value, std::move(callback));
}

bool HostSignal::do_wait(std::uint64_t value, Deadline deadline) const {
  const auto sleeper = std::make_shared<Sleeper>();
  Callback wake = Sleeper::Waker{sleeper};

  std::unique_lock lock(mutex_);
  const auto entry = add_waiter(value, wake);
  if (entry != waiters_.end()) {
    lock.unlock();
    sleeper->sleep(deadline);
    lock.lock();
    // Only a failure or a reached value removes an entry, so `entry` is still valid in this branch.
    if (!error_ && word_.load() < value) {
      waiters_.erase(entry);
      return false;
    }
  }
  lock.unlock();
  if (const std::exception_ptr error = outcome(value)) throw_failure(error);
  return true;
}

std::shared_ptr<TimelineSignal> make_host_signal(std::uint64_t initial_value) {
  return std::make_shared<HostSignal>(initial_value);
}

}  // namespace tideline
