#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "base/small_vector.h"
#include "base/threading/job.h"
#include "base/threading/waiting.h"
#include "devices/core/device_core.h"
#include "devices/hal/backend.h"
#include "devices/submission/completion_thread.h"
#include "devices/submission/encoder.h"
#include "timeline/device_timeline.h"
#include "timeline/frontier.h"

namespace tideline {

/// The end of one piece of work in a queue.
struct QueuePoint {
  DeviceQueue* queue = nullptr;
  std::uint64_t value = 0;
};

/// A piece of work for a `DeviceQueue`. It must live from `submit` until `on_end`.
class Work : public PendingValue {
 public:
  /// Brief work may belong to its neighbour in the queue. The queue records no event between the
  /// two on the mere chance that someone will wait for the first.
  enum class Attachment { kNone, kToPrevious, kToNext };

  /// These five are called with the queue's lock held.
  virtual void encode(Encoder& encoder) noexcept = 0;
  virtual void on_enqueued(QueuePoint point) noexcept = 0;
  /// Whether someone may wait for exactly this work, which then needs its own event.
  virtual bool is_watched() const noexcept = 0;
  virtual Attachment attachment() const noexcept { return Attachment::kNone; }
  /// Whether the work is known to take so little time that other work may as well wait behind it.
  virtual bool is_quick() const noexcept { return false; }

  /// Called within a `Trampoline`, by the queue's `CompletionThread` or a thread that stands in for
  /// it. It must end the work's value on the device's timeline.
  virtual void on_end(const std::exception_ptr& fault) noexcept = 0;

 protected:
  ~Work() = default;
};

/// Events are costly on a batched queue, where an event ends the batch, and on an out-of-order
/// queue, where an event keeps later work from overlapping earlier work.
inline bool events_are_cheap(const QueueOptions& options) {
  return options.in_order && !options.batched;
}

/// Puts a back end's queue on its device's timeline. It gives each piece of work a value and makes
/// the work wait for other queues. Its `CompletionThread` detects when the work ends. Thread-safe.
///
/// An event costs a tenth of a launch, so the queue records one only where someone may wait. It
/// decides as late as possible: when the next work comes, or when the thread has no other event to
/// wait for.
///
/// After a failed driver call, all of the queue's remaining and later work ends with that fault.
class DeviceQueue {
 public:
  DeviceQueue(DeviceCore& device, const QueueOptions& options);
  /// Waits for the queue's work. No other queue may be given a wait for this queue any more.
  ~DeviceQueue();

  DeviceCore& device() const { return device_; }
  QueueId id() const { return id_; }
  const backend::Queue& backend() const { return *queue_; }

  /// Enqueues `work` behind `waits`, which are points of this wait domain, and returns the work's
  /// value. If the queue is full and `retry` is not null, it returns 0 instead, and runs `retry`
  /// once there is room, so that the driver never blocks. The caller must be within a `Trampoline`.
  std::uint64_t submit(Work& work, std::span<const QueuePoint> waits, Job* retry = nullptr);

  /// If the queue is half full, runs `retry` once some work has ended, and returns true.
  bool hold_if_half_full(Job& retry);

  /// Calls `use(encoder)` between two pieces of work, unless the queue has failed. `use` must
  /// enqueue nothing.
  template <class Use>
  void with_encoder(Use use) {
    const std::lock_guard lock(mutex_);
    Encoder encoder(*queue_, device_, locals_);
    if (!fault_) use(encoder);
  }

  /// The values of the last work that was submitted, and of the last that has ended; 0 for none.
  std::uint64_t last_value() const { return last_value_.load(); }
  std::uint64_t last_ended() const { return last_ended_.load(); }

  /// About how many commands the driver holds.
  std::size_t load() const { return load_.load(std::memory_order_relaxed); }

  /// Whether work comes in a burst, and the device ends it as fast as it comes or within a few
  /// microseconds each. It is a hint, and may be 400 us old.
  bool keeps_up() const { return completions_.keeps_up(); }

  /// Whether all of the queue's work is quick, and waits only for such work. It is a hint.
  bool has_only_quick_work() const { return slow_work().queue == nullptr; }

  /// Tells the queue that someone waits for `value`, whose end is otherwise noticed up to 250 us
  /// late. It takes no lock.
  void request_completion_event(std::uint64_t value) noexcept { completions_.request(value); }

  /// The highest value that was requested.
  std::uint64_t awaited_value() const { return completions_.awaited_value(); }

  /// Polls for the end of the work up to `value`, which was submitted, and retires that work on the
  /// calling thread. That spares a waiter the hand-offs to and from the completion thread. Returns
  /// whether the work has ended. It gives up once `is_over()`, at a fault, and after `kSpinTime` if
  /// CPUs are few. The caller must hold no lock of the library, and must not be within a
  /// `Trampoline`.
  bool poll(std::uint64_t value, const std::function<bool()>& is_over) {
    return completions_.stand_in(value, is_over);
  }

  /// Blocks until the work at `point`, in another queue, has been retired. Call it from
  /// `Work::on_end` of this queue's work at `own_value`, which must have waited for `point` on the
  /// device.
  void await_end_of(const QueuePoint& point, std::uint64_t own_value);

  /// Keeps `object` alive until the work so far has ended, and returns the point of that work.
  MemoryUser::Point keep(std::shared_ptr<void> object);

  /// Whether the waits so far already order this queue's later work after `point` of another queue.
  bool has_waited_for(const MemoryUser::Point& point);

  /// Calls `visit` for each job that waits for room. No such job runs during the call.
  void for_each_retry(const std::function<void(Job&)>& visit);

  /// Records an event behind all work so far, which makes a batching driver start that work. Throws
  /// the queue's fault if it has one.
  void flush();

  /// Waits for all work so far to end, with or without a fault, and returns its last value.
  std::uint64_t drain() noexcept;

  /// Like `drain`, and throws the queue's fault if any of that work failed.
  void synchronize();

 private:
  friend CompletionThread;

  struct Wait {
    QueuePoint point;
    EventRef recorded;
  };
  struct Entry {
    Work* work;
    std::size_t commands;
    SmallVector<EventRef, 2> waited;  // An event must outlive the waits for it.
  };

  /// Unfinished work that is not quick, and that this queue has or waits for. Empty if none is
  /// known.
  QueuePoint slow_work() const;
  void note_slow_work(const Work& work, std::span<const QueuePoint> waits);
  /// Whether the queue has used 1 / `divisor` of its room.
  bool is_filled(std::size_t divisor) const;
  void set_load(std::size_t commands);
  void hold(Job& retry);
  void enqueue_waits(std::span<const QueuePoint> waits, Entry& entry,
                     std::unique_lock<std::mutex>& lock);
  EventRef event_for(std::uint64_t value);
  EventRef first_event_from(std::uint64_t value);
  bool tail_lacks_event() const { return commands_since_event_ != 0 && !fault_; }
  bool tail_wants_event(const Work& next) const;
  void record_event();
  void set_fault(std::exception_ptr fault);

  void retire(std::uint64_t up_to, const std::exception_ptr& fault);
  void allow_gathering(bool is_allowed);
  // For the completion thread, which holds `lock` when it calls them.
  void retire_with_fault(std::unique_lock<std::mutex>& lock);
  void abandon_events(std::exception_ptr fault, std::unique_lock<std::mutex>& lock);

  DeviceCore& device_;
  const QueueId id_ = next_queue_id();
  const std::unique_ptr<backend::Queue> queue_;
  backend::SharedRoom* const shared_room_;
  const std::size_t eager_events_after_idle_;

  /// Keeps the ends of work in order. It is taken before `mutex_`.
  std::mutex retiring_;
  /// No thread holds this mutex of two queues.
  std::mutex mutex_;
  QueueLocals locals_;
  std::deque<Entry> in_flight_;
  std::deque<EventRef> events_;
  std::shared_ptr<const Frontier> frontier_ = std::make_shared<Frontier>();
  /// The objects of `keep`, each with the value at whose end it is released.
  std::deque<std::pair<std::uint64_t, std::shared_ptr<void>>> kept_;
  /// `retries_` changes under both this mutex and `mutex_`. A stalled driver can keep `mutex_`
  /// locked, but never this mutex.
  std::mutex retries_mutex_;
  JobQueue retries_;
  std::size_t commands_since_event_ = 0;
  std::size_t pieces_since_event_ = 0;
  std::size_t pieces_ = 0;        // Since `busy_since_`.
  std::size_t eager_events_ = 0;  // How many more pieces of work get an event even if nobody asks.
  std::uint64_t last_good_ = 0;   // The last value that ended with no fault.
  Deadline busy_since_;           // When the queue last went from empty to busy.
  std::exception_ptr fault_;

  // Sequentially consistent, because they are conditions of event counts.
  std::atomic<std::uint64_t> last_value_{0};
  std::atomic<std::uint64_t> last_ended_{0};
  EventCount work_ended_;

  // Written under `mutex_`.
  std::atomic<std::size_t> load_{0};
  std::atomic<DeviceQueue*> slow_queue_{this};  // These two are the latest `slow_work`.
  std::atomic<std::uint64_t> slow_value_{0};

  /// Last, because it uses the members above. It starts with the queue, because a later submission
  /// from a task could not report that the system refuses a thread.
  CompletionThread completions_;
};

}  // namespace tideline
