#include "devices/submission/completion_thread.h"

#include <algorithm>
#include <chrono>
#include <span>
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

/// To put a piece of work into another queue costs more than this, in events and waits.
constexpr std::chrono::microseconds kShortWork{3};

/// From a request for some work's end until its submitter polls for it, if that is its next step.
constexpr std::chrono::microseconds kTimeToStandIn{5};

constinit thread_local bool is_completion_thread = false;

/// Those of `events` that have happened. The first of them must have.
std::span<const EventRef> reached_among(std::span<const EventRef> events) {
  // Events happen in order, so a bisection keeps the driver calls few.
  std::size_t good = 0;
  try {
    for (std::size_t end = events.size(); end - good > 1;) {
      const std::size_t middle = good + (end - good) / 2;
      (events[middle]->event->query() ? good : end) = middle;
    }
  } catch (const Error&) {
    // The work before the fault has succeeded. The next round meets the fault again.
    return events.first(good + 1);
  }
  return events.first(good + 1);
}

/// How long the work before `events` takes at most, if all of it is short.
Deadline::duration time_if_short(std::span<const EventRef> events) {
  Deadline::rep pieces = 0;
  for (const EventRef& event : events) pieces += static_cast<Deadline::rep>(event->pieces);
  return pieces * kShortWork;
}

}  // namespace

CompletionThread::CompletionThread(DeviceQueue& queue, bool spins)
    : queue_(queue), spins_(spins), thread_("tideline-queue", [this] { loop(); }) {}

void CompletionThread::stop() {
  closing_.store(true);
  request(queue_.last_value());
  request_arrived_.notify();
  work_arrived_.notify();
  thread_.join();
  while (has_job_.load()) nap();
}

void CompletionThread::request(std::uint64_t value) noexcept {
  const std::uint64_t awaited = fetch_max(awaited_value_, value);
  if (value <= queue_.last_ended()) return;  // To wake the thread would take a system call.
  if (spins_ && value > awaited) announce_polling();
  request_arrived_.notify();
}

bool CompletionThread::is_awaited() const { return awaited_value() > queue_.last_ended(); }

/// Whether another thread has retired the awaited work, or is retiring a burst as it goes.
bool CompletionThread::leaves_work_to_others() {
  if (!is_awaited()) {
    return Deadline::clock::now() <
           retired_in_passing_at_.load(std::memory_order_relaxed) + kIdleInterval;
  }
  const bool expects_stand_in = spins_ && had_stand_in_.exchange(false, std::memory_order_relaxed);
  const Deadline latest = deadline_after(expects_stand_in ? kTimeToStandIn : Deadline::duration());
  spin_until([&] {
    return !is_awaited() || (polled_value_.load(std::memory_order_relaxed) < awaited_value() &&
                             Deadline::clock::now() >= latest);
  });
  return !is_awaited();
}

void CompletionThread::loop() {
  is_completion_thread = true;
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
    if (!closing_.load() && leaves_work_to_others()) continue;

    std::unique_lock lock(queue_.mutex_);
    if (queue_.in_flight_.empty()) {
      if (closing_.load()) return;
      lock.unlock();
      const std::lock_guard turn(queue_.retiring_);  // A stand-in is ending the last work.
      continue;
    }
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
    const bool is_burst = queue_.in_flight_.size() >= kLeastBurst;
    lock.unlock();
    try {
      const bool took_long = await(events.front(), busy_since);
      const std::span<const EventRef> reached = reached_among(events);
      const bool is_short = has_ended_in_short_time(reached, busy_since);
      keeps_up_.store(is_burst && !took_long && (reached.back()->value >= seen_before || is_short),
                      std::memory_order_relaxed);
      queue_.retire(reached.back()->value, nullptr);
    } catch (...) {
      lock.lock();
      queue_.abandon_events(std::current_exception(), lock);
    }
    events.clear();
  }
}

/// Whether the work before `reached`, which is about to be retired, has taken as little time as
/// short work does.
bool CompletionThread::has_ended_in_short_time(std::span<const EventRef> reached,
                                               Deadline busy_since) {
  const Deadline now = Deadline::clock::now();
  const Deadline before = retired_at_.exchange(now, std::memory_order_relaxed);
  return now - std::max(busy_since, before) < time_if_short(reached);
}

/// Waits for an event. Returns whether the wait took longer than `kSpinTime`, and than short work
/// would have.
bool CompletionThread::await(const EventRef& recorded, Deadline busy_since) {
  const auto has_happened = [&] {
    const std::uint64_t ended = queue_.last_ended();
    const std::uint64_t polled = polled_value_.load(std::memory_order_relaxed);
    const bool has_stand_in = ended < polled && polled <= recorded->value;
    return ended >= recorded->value || (!has_stand_in && recorded->event->query());
  };
  const Deadline start = Deadline::clock::now();
  // Spinning does not pay for a queue that has long been busy and has more work behind the event.
  const auto is_urgent = [&] {
    const Deadline since = recorded->value == queue_.last_value() ? start : busy_since;
    return spins_ && is_awaited() && Deadline::clock::now() < since + kPollTime;
  };
  const auto spin = [&] {
    if (is_urgent()) announce_polling();
    return spin_until(has_happened);
  };
  if (spin()) return false;
  for (const Deadline end = start + time_if_short({&recorded, 1}); Deadline::clock::now() < end;) {
    if (is_urgent() ? spin() : (nap(), has_happened())) return false;
  }
  keeps_up_.store(false, std::memory_order_relaxed);
  while (is_urgent()) {
    if (spin()) return true;
  }
  // No launch may wait for an event that this thread would record only after a long sleep.
  queue_.allow_gathering(false);
  recorded->event->wait();
  queue_.allow_gathering(true);
  return true;
}

bool CompletionThread::stand_in(std::uint64_t value, const std::function<bool()>& is_over) {
  polled_value_.store(value, std::memory_order_relaxed);
  had_stand_in_.store(true, std::memory_order_relaxed);
  EventRef recorded;
  bool has_happened = false;
  const auto may_stop = [&] {
    if (queue_.last_ended() >= value || is_over()) return true;
    if (!recorded) recorded = try_event_for(value);
    return has_happened = recorded && recorded->event->query();
  };
  try {
    while (!spin_until(may_stop) && spins_) {
    }
  } catch (...) {
    has_happened = false;  // The thread meets the same fault, and deals with it.
  }
  if (has_happened) queue_.retire(recorded->value, nullptr);
  polled_value_.store(0, std::memory_order_relaxed);
  if (queue_.last_ended() < value) return false;
  // The next work may be long, and the thread may not look before it comes.
  if (queue_.last_value() == value) keeps_up_.store(false, std::memory_order_relaxed);
  return true;
}

void CompletionThread::retire_in_passing() {
  // The end of some work waits for other queues' threads, so none of those can lend itself.
  if (!is_completion_thread && !has_job_.exchange(true)) Trampoline::defer(*this);
}

void CompletionThread::run() noexcept {
  try {
    const DriverStallGuard::TryShared access(queue_.device().backend().stall_guard());
    std::unique_lock lock(queue_.mutex_);
    const std::vector<EventRef> events(queue_.events_.begin(), queue_.events_.end());
    const Deadline busy_since = queue_.busy_since_;
    lock.unlock();
    // The end of awaited work may run the user's code, which a submitter does not expect.
    if (access && !is_awaited() && !events.empty() && events.front()->event->query()) {
      const std::span<const EventRef> reached = reached_among(events);
      if (has_ended_in_short_time(reached, busy_since))
        keeps_up_.store(true, std::memory_order_relaxed);
      queue_.retire(reached.back()->value, nullptr);
      retired_in_passing_at_.store(Deadline::clock::now(), std::memory_order_relaxed);
    }
  } catch (...) {
    request(queue_.last_value());  // The thread meets the same fault, and deals with it.
  }
  has_job_.store(false);
}

/// Null if the queue is locked, or if the work has been retired or has no event to be had.
EventRef CompletionThread::try_event_for(std::uint64_t value) {
  const std::unique_lock lock(queue_.mutex_, std::try_to_lock);
  return lock && value > queue_.last_good_ ? queue_.first_event_from(value) : nullptr;
}

}  // namespace tideline
