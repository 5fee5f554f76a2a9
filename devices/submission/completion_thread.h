#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/threading/job.h"
#include "base/threading/thread.h"
#include "base/threading/waiting.h"
#include "devices/hal/backend.h"
#include "timeline/frontier.h"

namespace tideline {

class DeviceQueue;

/// A driver event in a `DeviceQueue`, and the work that has ended once the event has happened.
struct RecordedEvent {
  std::unique_ptr<backend::Event> event;
  QueueId queue;
  std::uint64_t value;                       ///< The last work of `queue` before the event.
  std::shared_ptr<const Frontier> frontier;  ///< The work of other queues that `queue` waited for.
  std::size_t pieces;    ///< How many pieces of work lie between the previous event and this one.
  std::uint64_t serial;  ///< The order of recording. An event can imply only earlier events.
};
using EventRef = std::shared_ptr<const RecordedEvent>;

/// The thread that waits for the events of a `DeviceQueue`, and retires the work that has ended.
/// It checks the queue about every 250 us, and at once when someone awaits a value. Thread-safe.
///
/// It is slow to hand work from core to core, so two other threads may retire work in its place: a
/// thread that waits for the work, and the thread that submits a burst.
class CompletionThread : private Job {
 public:
  /// Starts the thread. `spins` lets it spin on an awaited event for up to `kPollTime`.
  CompletionThread(DeviceQueue& queue, bool spins);

  /// Waits until all work of the queue has been retired, and ends the thread.
  void stop();

  /// Wakes the thread if the queue was empty. Call it after each submission.
  void notify_work() noexcept { work_arrived_.notify(); }

  /// Makes the thread report the end of the work at `value` without delay. It takes no lock.
  void request(std::uint64_t value) noexcept;
  /// The highest value that was requested.
  std::uint64_t awaited_value() const { return awaited_value_.load(); }

  /// See `DeviceQueue::poll`.
  bool stand_in(std::uint64_t value, const std::function<bool()>& is_over);

  /// Lets the submitter of a burst retire what has ended, once its `Trampoline` is free. That work
  /// is still in the submitter's cache, where its memory will be needed next.
  void retire_in_passing();

  /// See `DeviceQueue::keeps_up`.
  bool keeps_up() const { return keeps_up_.load(std::memory_order_relaxed); }

 private:
  void loop();
  bool is_awaited() const;
  bool leaves_work_to_others();
  bool await(const EventRef& recorded, Deadline busy_since);
  bool has_ended_in_short_time(std::span<const EventRef> reached, Deadline busy_since);
  void run() noexcept override;  // The job of `retire_in_passing`.
  EventRef try_event_for(std::uint64_t value);

  DeviceQueue& queue_;
  const bool spins_;

  // Sequentially consistent, because they are the conditions of the two event counts.
  std::atomic<std::uint64_t> awaited_value_{0};
  std::atomic<bool> closing_{false};
  EventCount work_arrived_;
  EventCount request_arrived_;

  std::atomic<bool> has_job_{false};  // This object is in a `Trampoline`, or runs as a job.

  // Only hints.
  std::atomic<bool> keeps_up_{false};
  std::atomic<std::uint64_t> polled_value_{0};  // What a stand-in polls for, or 0.
  std::atomic<bool> had_stand_in_{false};
  std::atomic<Deadline> retired_at_{};
  std::atomic<Deadline> retired_in_passing_at_{};

  Thread thread_;  // Last, because the thread uses the members above.
};

}  // namespace tideline
