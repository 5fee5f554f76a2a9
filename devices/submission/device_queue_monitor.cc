// The thread of a DeviceQueue, which sees work end.

#include <chrono>
#include <utility>

#include "devices/submission/device_queue.h"

namespace tideline {
namespace {

/// How long the thread leaves a queue alone that nobody waits for. Its driver calls would slow down
/// the launches, and waking it for each would cost more than the launch.
constexpr std::chrono::microseconds kIdleInterval{250};

/// Fewer pieces of work in a round tell nothing of how long each takes.
constexpr std::size_t kLeastBurst = 6;

}  // namespace

void DeviceQueue::monitor() {
  const auto has_work = [&] { return last_value() > last_ended() || closing_.load(); };
  std::vector<EventRef> events;
  std::uint64_t seen = 0;  // The last value, a round ago.
  for (bool was_awaited = false;;) {
    // Whoever waited for the last work will likely wait for the next, and soon.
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

    std::unique_lock lock(mutex_);
    if (in_flight_.empty()) return;
    const std::uint64_t seen_before = std::exchange(seen, last_value());
    if (events_.empty() && tail_lacks_event()) {
      // In a burst, the next work brings the event. Recording it here would make its submitter
      // sleep.
      if (!was_awaited && keeps_up() && seen != seen_before && eager_events_ == 0) {
        eager_events_ = 1;
        continue;
      }
      record_event();
      // After a nap, one query will do for this event; now, it would take a sleep and an interrupt.
      if (!was_awaited && keeps_up()) continue;
    }
    if (events_.empty()) {
      const std::uint64_t last = last_value();
      const std::exception_ptr fault = fault_;
      lock.unlock();
      queue_->quiesce();
      device_.timeline().signal().fail(fault);
      lock.lock();
      retire(last, fault, lock);
      continue;
    }

    events.assign(events_.begin(), events_.end());
    const Deadline busy_since = busy_since_;
    lock.unlock();
    try {
      const bool took_long = await(*events.front(), busy_since);
      const std::uint64_t reached = last_reached(events);
      lock.lock();
      last_good_ = reached;
      keeps_up_.store(!took_long && reached >= seen_before && in_flight_.size() >= kLeastBurst,
                      std::memory_order_relaxed);
      retire(reached, nullptr, lock);
    } catch (...) {
      lock.lock();
      set_fault(std::current_exception());  // First, so that the driver gets no more work.
      lock.unlock();
      queue_->quiesce();
      lock.lock();
      events_.clear();
    }
    events.clear();
  }
}

/// Returns whether it took more than a moment.
bool DeviceQueue::await(const RecordedEvent& recorded, Deadline busy_since) {
  const auto has_happened = [&] { return recorded.event->query(); };
  const Deadline start = Deadline::clock::now();
  // A queue that has long been busy, and has more to do, loses nothing by a late look.
  const auto is_urgent = [&] {
    const Deadline since = recorded.value == last_value() ? start : busy_since;
    return is_polled_ && is_awaited() && Deadline::clock::now() < since + kPollTime;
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

/// The value of the last marker that has happened. The first has.
std::uint64_t DeviceQueue::last_reached(const std::vector<EventRef>& events) {
  // Events happen in order, so a bisection keeps the driver calls few.
  std::size_t good = 0;
  try {
    for (std::size_t end = events.size(); end - good > 1;) {
      const std::size_t middle = good + (end - good) / 2;
      (events[middle]->event->query() ? good : end) = middle;
    }
  } catch (const Error&) {
    // What came before the fault has ended well. The next round meets the fault again.
    return events[good]->value;
  }
  return events[good]->value;
}

void DeviceQueue::await_end_of(const QueuePoint& point, std::uint64_t own_value) {
  DeviceQueue& other = *point.queue;
  if (other.last_ended() >= point.value) return;
  // The other queue's thread may in turn be waiting for work that this one has just ended.
  last_ended_.store(own_value - 1);
  work_ended_.notify();
  other.request_completion_event(point.value);
  other.work_ended_.wait([&] { return other.last_ended() >= point.value; });
}

/// Ends all work up to a value. Unlocks.
void DeviceQueue::retire(std::uint64_t up_to, const std::exception_ptr& fault,
                         std::unique_lock<std::mutex>& lock) {
  const Trampoline scope;
  std::vector<Entry> ended;
  std::size_t freed = 0;
  while (!in_flight_.empty() && in_flight_.front().work->value() <= up_to) {
    freed += in_flight_.front().commands;
    ended.push_back(std::move(in_flight_.front()));
    in_flight_.pop_front();
  }
  while (!events_.empty() && events_.front()->value <= up_to) events_.pop_front();
  std::vector<std::shared_ptr<void>> released;
  for (; !kept_.empty() && kept_.front().first <= up_to; kept_.pop_front()) {
    released.push_back(std::move(kept_.front().second));
  }
  load_.store(load() - freed, std::memory_order_relaxed);
  // A retry may go elsewhere, so an empty queue cannot count on more work to wake the rest.
  for (std::size_t i = 0; !retries_.empty() && (i < freed || in_flight_.empty()); ++i) {
    const std::lock_guard retries_lock(retries_mutex_);
    Trampoline::defer(retries_.pop());
  }
  if (!retries_.empty()) request_completion_event(in_flight_.front().work->value());
  lock.unlock();

  released.clear();
  for (const Entry& entry : ended) entry.work->on_end(fault);
  last_ended_.store(up_to);
  work_ended_.notify();
}

}  // namespace tideline
