#include "base/threading/waiting.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <ctime>
#include <utility>

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/errors.h"

namespace tideline {
namespace {

thread_local SleepObserver* current_observer = nullptr;

/// Long enough for a queue's completion thread to wake up, and to retire the work that it polled
/// for.
constexpr std::chrono::microseconds kAnnouncementTime{250};

std::atomic<Deadline::rep> polled_until{0};  // Only a hint.

}  // namespace

SleepObserver* SleepObserver::install(SleepObserver* observer) noexcept {
  return std::exchange(current_observer, observer);
}

SleepScope::SleepScope(std::nothrow_t) : observer_(current_observer) {
  if (observer_ != nullptr) observer_->before_sleep();
  current_observer = nullptr;
}

// The object is fully constructed once the delegated constructor returns, so a throw here runs the
// destructor.
SleepScope::SleepScope() : SleepScope(std::nothrow) {
  if (observer_ == nullptr || !observer_->is_starved()) return;
  raise(ErrorCode::kUnavailable,
        "a task cannot wait: no other thread is left to run its device's tasks, and the system "
        "refuses to start one");
}

SleepScope::~SleepScope() {
  current_observer = observer_;
  if (observer_ != nullptr) observer_->after_sleep();
}

void yield_cpu() noexcept { sched_yield(); }

void announce_polling() noexcept {
  polled_until.store(deadline_after(kAnnouncementTime).time_since_epoch().count(),
                     std::memory_order_relaxed);
}

bool may_keep_spinning(Deadline end) noexcept {
  const Deadline until(Deadline::duration(polled_until.load(std::memory_order_relaxed)));
  return current_observer == nullptr && Deadline::clock::now() < std::min(end, until);
}

void nap() noexcept {
  const timespec time{0, 50'000};  // The kernel's timer slack adds another 50 us.
  nanosleep(&time, nullptr);
}

bool EventCount::sleep_on(std::uint32_t seen, Deadline deadline) noexcept {
  // FUTEX_WAIT_BITSET takes an absolute time on CLOCK_MONOTONIC, which is steady_clock.
  const auto nanoseconds = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
  const timespec until{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  return syscall(SYS_futex, &word_, FUTEX_WAIT_BITSET_PRIVATE, seen,
                 deadline == kNoDeadline ? nullptr : &until, nullptr,
                 FUTEX_BITSET_MATCH_ANY) == 0 ||
         errno != ETIMEDOUT;
}

void EventCount::wake() noexcept {
  // Adding one to an odd word clears the bit and counts the notification. If the exchange fails,
  // the thread that changed the word first wakes the sleepers.
  std::uint32_t word = word_.load();
  if ((word & 1) != 0 && word_.compare_exchange_strong(word, word + 1)) {
    syscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace tideline
