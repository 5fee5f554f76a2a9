#include "devices/submission/completion_thread.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "devices/submission/device_queue.h"

namespace tideline {
namespace {

/// How long the thread sleeps between checks of a queue that nobody waits for. More frequent driver
/// calls would slow down the launches, and waking the thread would cost more than a launch.
constexpr std::chrono::microseconds kIdleInterval{250};

/// With fewer pieces of work in a round, the thread cannot tell how long each takes.
constexpr std::size_t kLeastBurst = 6;

/// The value of the last of `events` that has happened. The first of them must have happened.
std::uint64_t last_reached(const std::vector<EventRef>& events) {
  // Events happen in order, so a bisection keeps the driver calls few.
  std::size_t good = 0;
  try {
    for (std::size_t end = events.size(); end - good > 1;) {
      const std::size_t middle = good + (end - good) / 2;
      (events[middle]->event->query() ? good : end) = middle;
    }
  } catch (const Error&) {
    // The work before the fault has succeeded. The next round meets the fault again.
    return events[good]->value;
  }
  return events[good]->value;
}

}  // namespace

CompletionThread::CompletionThread(DeviceQueue& queue, bool spins)
    : queue_(queue), spins_(spins), thread_("tideline-queue", [this] { run(); }) {}

void CompletionThread::stop() {
  closing_.store(true);
  request(queue_.last_value());
  work_arrived_.notify();
  thread_.join();
}

void CompletionThread::request(std::uint64_t value) noexcept {
  const std::uint64_t awaited = fetch_max(awaited_value_, value);
  if (spins_ && value > std::max(awaited, queue_.last_ended())) announce_polling();
  request_arrived_.notify();
}

bool CompletionThread::is_awaited() const { return awaited_value() > queue_.last_ended(); }

void CompletionThread::run() {
  const auto has_work = [&] {
    return queue_.last_value() > queue_.last_ended() || closing_.load();
  };
  std::vector<EventRef> events;
  std::uint64_t seen = 0;  // The queue's last value in the previous round.
  for (bool was_awaited = false;;) {
    // A thread that waited for the last work will likely wait for the next work soon.
    if (was_awaited) spin_until([&] { return is_awaited(); });
    if (!is_awaited()) {
      request_arrived_.sleep([&] { return is_awaited() || closing_.load(); },
                             deadline_after(kIdleInterval));
    }
    if (!has_work()) {
      keeps_up_.store(false, std::memory_order_relaxed);
      work_arrived_.sleep(has_work);
      was_awaited = false;
      continue;
    }
    was_awaited = is_awaited();

    std::unique_lock lock(queue_.mutex_);
    if (queue_.in_flight_.empty()) return;
    const std::uint64_t seen_before = std::exchange(seen, queue_.last_value());
    if (queue_.events_.empty() && queue_.tail_lacks_event()) {
      // In a burst, let the next submission record the event. Recording it here would hold the
      // lock, and put the submitter to sleep.
      if (!was_awaited && keeps_up() && seen != seen_before && queue_.eager_events_ == 0) {
        queue_.eager_events_ = 1;
        continue;
      }
      queue_.record_event();
      // After `kIdleInterval`, one query will find the event done. Waiting for it now would cost a
      // sleep and an interrupt.
      if (!was_awaited && keeps_up()) continue;
    }
    if (queue_.events_.empty()) {  // Only a queue with a fault has work and no event.
      queue_.retire_with_fault(lock);
      continue;
    }

    events.assign(queue_.events_.begin(), queue_.events_.end());
    const Deadline busy_since = queue_.busy_since_;
    lock.unlock();
    try {
      const bool took_long = await(*events.front(), busy_since);
      const std::uint64_t reached = last_reached(events);
      lock.lock();
      queue_.last_good_ = reached;
      keeps_up_.store(
          !took_long && reached >= seen_before && queue_.in_flight_.size() >= kLeastBurst,
          std::memory_order_relaxed);
      queue_.retire(reached, nullptr, lock);
    } catch (...) {
      lock.lock();
      queue_.abandon_events(std::current_exception(), lock);
    }
    events.clear();
  }
}

/// Waits for an event. Returns whether the wait took longer than `kSpinTime`.
bool CompletionThread::await(const RecordedEvent& recorded, Deadline busy_since) {
  const auto has_happened = [&] { return recorded.event->query(); };
  const Deadline start = Deadline::clock::now();
  // Spinning does not pay for a queue that has long been busy and has more work behind the event.
  const auto is_urgent = [&] {
    const Deadline since = recorded.value == queue_.last_value() ? start : busy_since;
    return spins_ && is_awaited() && Deadline::clock::now() < since + kPollTime;
  };
  if (is_urgent()) announce_polling();
  if (spin_until(has_happened)) return false;
  keeps_up_.store(false, std::memory_order_relaxed);
  while (is_urgent()) {
    announce_polling();
    if (spin_until(has_happened)) return true;
  }
  recorded.event->wait();
  return true;
}

}  // namespace tideline
