#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <new>

#include <tideline/deadline.h>

#include "base/threading/spin_lock.h"

namespace tideline {

/// Told when a thread goes to sleep in one of Tideline's waits. A worker pool is one: it lends a
/// spare thread for that time.
class SleepObserver {
 public:
  virtual void before_sleep() = 0;
  virtual void after_sleep() noexcept = 0;
  /// Between those two: whether the observer is left with no thread for its work.
  virtual bool is_starved() { return false; }

  /// Sets the calling thread's observer, and returns the one that it had.
  static SleepObserver* install(SleepObserver* observer) noexcept;

 protected:
  ~SleepObserver() = default;
};

/// Brackets a sleep for the calling thread's observer. Nested scopes count once.
class SleepScope {
 public:
  /// Throws `kUnavailable` if the observer `is_starved`, since the sleep might never end.
  SleepScope();
  /// For a sleep that ends without the observer's help, or that has no way to fail.
  explicit SleepScope(std::nothrow_t);
  ~SleepScope();
  SleepScope(const SleepScope&) = delete;
  SleepScope& operator=(const SleepScope&) = delete;

 private:
  SleepObserver* observer_;
};

/// How long a waiter spins before it sleeps: about the cost of a sleep and a wake-up.
inline constexpr std::chrono::microseconds kSpinTime{30};

/// How long threads spin for work on a GPU. Waking from the driver's sleep and then from the
/// waiter's can take 300 us, which after this long is a few per cent.
inline constexpr std::chrono::milliseconds kPollTime{5};

/// Lets other threads have this CPU, if any want it.
void yield_cpu() noexcept;

/// Polls `ready` for `kSpinTime`, or until `deadline` if that is sooner.
template <class Predicate>
bool spin_until(Predicate ready, Deadline deadline = kNoDeadline) {
  if (ready()) return true;
  const Deadline soon = deadline_after(kSpinTime);
  const Deadline end = soon < deadline ? soon : deadline;
  while (Deadline::clock::now() < end) {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
      cpu_relax();
    }
    yield_cpu();  // On a busy machine, the thread that we wait for may need this CPU.
  }
  return ready();
}

/// While one of these lives, some thread spins for a result, so workers do not put jobs off to
/// batch them. It is only a hint.
class SpinWaiters {
 public:
  SpinWaiters() noexcept { count.fetch_add(1, std::memory_order_relaxed); }
  ~SpinWaiters() { count.fetch_sub(1, std::memory_order_relaxed); }
  SpinWaiters(const SpinWaiters&) = delete;
  SpinWaiters& operator=(const SpinWaiters&) = delete;

  static bool any() noexcept { return count.load(std::memory_order_relaxed) != 0; }

 private:
  alignas(64) static inline std::atomic<int> count{0};
};

/// Says that a thread polls a GPU for a result, or is about to. It holds for a moment.
void announce_polling() noexcept;

/// Whether that holds, and the calling thread may go on spinning for the result until `end`. One
/// with an observer may not: what it waits for may need the thread that its sleep would bring.
bool may_keep_spinning(Deadline end) noexcept;

/// As `spin_until`, for something that other threads bring about. While a GPU is polled, it goes on
/// for up to `kPollTime`.
template <class Predicate>
bool spin_for_result(Predicate ready, Deadline deadline) {
  if (ready()) return true;
  const SpinWaiters waiter;
  const Deadline soon = deadline_after(kPollTime);
  do {
    if (spin_until(ready, deadline)) return true;
  } while (may_keep_spinning(soon < deadline ? soon : deadline));
  return false;
}

/// Sleeps for about 100 us, for a thread that keeps an eye on busy ones. Its observer is not told.
void nap() noexcept;

/// Lets threads sleep until a condition on other atomics holds. It is one futex word: bit 0 says
/// that someone sleeps, and the other bits count notifications.
///
/// The condition must be written and read with sequential consistency. Then either the notifier
/// sees the sleeper's bit, or the sleeper sees the condition.
class EventCount {
 public:
  /// Returns whether `ready()` held by `deadline`.
  template <class Predicate>
  bool wait(Predicate ready, Deadline deadline = kNoDeadline) {
    return spin_for_result(ready, deadline) || sleep(ready, deadline);
  }

  /// As `wait`, but it sleeps even if that leaves a worker pool with no thread.
  template <class Predicate>
  bool wait(std::nothrow_t, Predicate ready, Deadline deadline = kNoDeadline) {
    if (spin_for_result(ready, deadline)) return true;
    const SleepScope scope(std::nothrow);
    return sleep(ready, deadline);
  }

  /// As `wait`, with no spinning first.
  template <class Predicate>
  bool sleep(Predicate ready, Deadline deadline = kNoDeadline) {
    if (deadline != kNoDeadline && Deadline::clock::now() >= deadline) return ready();
    const SleepScope scope;
    for (;;) {
      const std::uint32_t seen = word_.fetch_or(1) | 1;
      if (ready()) return true;
      if (!sleep_on(seen, deadline)) return ready();
    }
  }

  /// Wakes every sleeper. With none, it costs one load.
  void notify() noexcept {
    if ((word_.load() & 1) != 0) wake();
  }

 private:
  /// Returns false once the deadline has passed.
  bool sleep_on(std::uint32_t seen, Deadline deadline) noexcept;
  void wake() noexcept;

  std::atomic<std::uint32_t> word_{0};
};

}  // namespace tideline
