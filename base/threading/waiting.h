#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <new>

#include <tideline/deadline.h>

#include "base/threading/spin_lock.h"

namespace tideline {

/// Is notified when a thread sleeps in one of Tideline's waits. A worker pool uses this to run a
/// compensation thread during the sleep.
class SleepObserver {
 public:
  virtual void before_sleep() = 0;
  virtual void after_sleep() noexcept = 0;
  /// Whether the observer has no thread left for its work. Call it during a sleep.
  virtual bool is_starved() { return false; }

  /// Sets the calling thread's observer, and returns the previous one.
  static SleepObserver* install(SleepObserver* observer) noexcept;

 protected:
  ~SleepObserver() = default;
};

/// Reports a sleep to the calling thread's `SleepObserver`. Nested scopes count once.
class SleepScope {
 public:
  /// Throws `kUnavailable` if the observer `is_starved`, since the sleep might never end.
  SleepScope();
  /// Never throws. Use it if the sleep ends without the observer's threads, or if the caller cannot
  /// report a failure.
  explicit SleepScope(std::nothrow_t);
  ~SleepScope();
  SleepScope(const SleepScope&) = delete;
  SleepScope& operator=(const SleepScope&) = delete;

 private:
  SleepObserver* observer_;
};

/// How long a waiter spins before it sleeps: about the cost of a sleep and a wake-up.
inline constexpr std::chrono::microseconds kSpinTime{30};

/// How long threads spin for the end of work on a GPU. Waking first from the driver's sleep and
/// then from the waiter's can take 300 us, which is only a few per cent of a wait longer than this.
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

/// Counts the threads that spin for a result, with one object for each. While there is any, workers
/// do not delay jobs to batch them. It is only a hint.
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

/// Announces that a thread polls a GPU for a result, or is about to. It expires after 250 us.
void announce_polling() noexcept;

/// Whether a GPU is being polled and `end` has not passed, so that the calling thread may spin on.
/// A thread with a `SleepObserver` may not: the awaited work may need the compensation thread that
/// only a sleep starts.
bool may_keep_spinning(Deadline end) noexcept;

/// Like `spin_until`, for a result that other threads produce. The caller counts among the
/// `SpinWaiters`, and spins for up to `kPollTime` while a GPU is being polled.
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

/// Sleeps for about 100 us, between two checks on busy threads. The `SleepObserver` is not
/// notified.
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

  /// Like `wait`, but it sleeps even if that leaves a worker pool with no thread.
  template <class Predicate>
  bool wait(std::nothrow_t, Predicate ready, Deadline deadline = kNoDeadline) {
    if (spin_for_result(ready, deadline)) return true;
    const SleepScope scope(std::nothrow);
    return sleep(ready, deadline);
  }

  /// Like `wait`, with no spinning first.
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

  /// Wakes every sleeper. With no sleeper, it costs one load.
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
