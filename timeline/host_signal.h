#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <limits>
#include <map>
#include <memory>
#include <mutex>

#include <tideline/timeline_signal.h>

#include "base/threading/waiting.h"

namespace tideline {

/// A thread that waits for signals. Each sleeper has its own futex, so a signal wakes only the
/// sleepers whose values it reaches.
class Sleeper {
 public:
  /// A callback that wakes the sleeper. A host signal drops a waker whose sleeper is gone.
  struct Waker {
    std::weak_ptr<Sleeper> sleeper;
    void operator()(const std::exception_ptr&) const;
  };

  void sleep(Deadline deadline) {
    event_.sleep([&] { return is_woken_.load(); }, deadline);
  }

 private:
  std::atomic<bool> is_woken_{false};
  EventCount event_;
};

/// A timeline in host memory. Raising it takes no lock unless a waiter's value is reached.
class HostSignal : public TimelineSignal {
 public:
  explicit HostSignal(std::uint64_t initial_value) : word_(initial_value) {}

  /// Identifies a callback that waits for a value.
  struct Subscription {
    std::uint64_t value = 0;
    std::uint64_t serial = 0;
    friend auto operator<=>(const Subscription&, const Subscription&) = default;
  };

  /// Like `when_reached`, but `unsubscribe` can remove the callback again.
  Subscription subscribe(std::uint64_t value, Callback callback);
  /// Drops the callback, unless it was called or is about to be.
  void unsubscribe(const Subscription& subscription);

  /// Raises the timeline to at least `value`, and returns the previous value. Unlike `signal`, it
  /// accepts a lower value, for publishers that race with each other.
  std::uint64_t raise_to(std::uint64_t value);

 protected:
  /// A subclass may compute the value on demand here, in place of raising it at each step. It must
  /// still call `raise_to` whenever the value may have reached `least_awaited`.
  virtual std::uint64_t unpublished_value() const { return 0; }
  std::uint64_t least_awaited() const { return least_awaited_.load(); }

  std::uint64_t do_value() const override;
  void do_signal(std::uint64_t value) override;
  void do_fail(std::exception_ptr error) override;
  bool do_wait(std::uint64_t value, Deadline deadline) const override;
  void do_when_reached(std::uint64_t value, Callback callback) override;

 private:
  using Waiters = std::map<Subscription, Callback>;
  static constexpr std::uint64_t kNobody = std::numeric_limits<std::uint64_t>::max();

  /// Adds a waiter; `mutex_` must be held. If `value` is reached or the timeline has failed,
  /// returns `end()` and does not consume `callback`.
  Waiters::iterator add_waiter(std::uint64_t value, Callback& callback) const;
  std::uint64_t current_word() const;
  void release_waiters();
  std::exception_ptr outcome(std::uint64_t value) const;

  // All atomics here are sequentially consistent. A signaller writes `word_` and then reads
  // `least_awaited_`; a waiter does the reverse, so one of them sees the other.
  mutable std::atomic<std::uint64_t> word_;
  mutable std::atomic<std::uint64_t> least_awaited_{kNobody};
  std::atomic<bool> failed_{false};

  mutable std::mutex mutex_;
  mutable Waiters waiters_;
  mutable std::uint64_t last_serial_ = 0;
  mutable std::size_t prune_at_ = 0;  // The number of waiters at which to drop expired wakers.
  std::exception_ptr error_;
  std::uint64_t failed_at_ = 0;  // The final value, once `error_` is set.
};

}  // namespace tideline
