#include "devices/submission/device_queue.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/floating_point.h"
#include "base/logging.h"
#include "base/threading/cpus.h"

namespace tideline {
namespace {

constexpr std::size_t kCapacity = backend::Queue::kCapacity;

/// A queue takes so many commands even if other queues have filled the room that it shares with
/// them. Their work may wait for long, and must not hold up this queue's.
constexpr std::size_t kReservedRoom = 24;

/// In a burst, the submitter records an event after so many pieces, and retires earlier ones.
constexpr std::size_t kPiecesOfBurst = 128;

/// An event that is recorded late makes its waiter wait for more work than it needs. So the queue
/// records events eagerly for the first work after it was idle, and after another queue has waited
/// for it.
constexpr std::size_t kEagerEventsAfterIdle = 3;
constexpr std::size_t kEagerEventsAfterWait = 16;

std::atomic<std::uint64_t> events_recorded{0};

}  // namespace

DeviceQueue::DeviceQueue(DeviceCore& device, const QueueOptions& options)
    : device_(device),
      queue_(device.backend().create_queue(options)),
      shared_room_(queue_->shared_room()),
      eager_events_after_idle_(events_are_cheap(options) ? kEagerEventsAfterIdle : 0),
      completions_(
          *this, /*spins=*/device.properties().type == DeviceType::kGpu && available_cpus() > 2) {}

DeviceQueue::~DeviceQueue() {
  completions_.stop();
  if (locals_.empty()) return;
  try {
    queue_->with_native([&](void*) { locals_.clear(); });
  } catch (const Error& error) {
    log(LogLevel::kWarning, "closing a queue of {}: {}", device_.name(), error.what());
  }
}

std::uint64_t DeviceQueue::submit(Work& work, std::span<const QueuePoint> waits, Job* retry) {
  std::unique_lock lock(mutex_);
  if (retry != nullptr && is_filled(1)) {
    hold(*retry);
    return 0;
  }

  Entry entry{&work, 0, {}};
  enqueue_waits(waits, entry, lock);
  if (in_flight_.empty()) {
    eager_events_ = std::max(eager_events_, eager_events_after_idle_);
    busy_since_ = Deadline::clock::now();
    pieces_ = 0;
  }

  const std::uint64_t value = device_.timeline().take(work);
  Encoder encoder(*queue_, device_, locals_);
  if (!fault_) work.encode(encoder);
  device_.counters().launches.fetch_add(encoder.launches(), std::memory_order_relaxed);
  entry.commands = std::max<std::size_t>(entry.waited.size() + encoder.commands(), 1);
  commands_since_event_ += entry.commands;
  ++pieces_since_event_;
  set_load(load() + entry.commands);
  in_flight_.push_back(std::move(entry));
  note_slow_work(work, waits);
  last_value_.store(value);
  work.on_enqueued({this, value});
  completions_.notify_work();
  if (++pieces_ % kPiecesOfBurst == 0 && retry != nullptr) {
    eager_events_ = std::max<std::size_t>(eager_events_, 1);
    completions_.retire_in_passing();
  }
  return value;
}

QueuePoint DeviceQueue::slow_work() const {
  const QueuePoint point = {slow_queue_.load(std::memory_order_relaxed),
                            slow_value_.load(std::memory_order_relaxed)};
  return point.value > point.queue->last_ended() ? point : QueuePoint();
}

void DeviceQueue::note_slow_work(const Work& work, std::span<const QueuePoint> waits) {
  const auto note = [&](const QueuePoint& point) {
    if (point.queue == nullptr) return;
    slow_queue_.store(point.queue, std::memory_order_relaxed);
    slow_value_.store(point.value, std::memory_order_relaxed);
  };
  if (!work.is_quick()) return note({this, work.value()});
  for (const auto& [queue, value] : waits) {
    if (has_only_quick_work() && value > queue->last_ended()) note(queue->slow_work());
  }
}

bool DeviceQueue::is_filled(std::size_t divisor) const {
  return load() >= kCapacity / divisor ||
         (shared_room_ != nullptr && load() >= kReservedRoom / divisor &&
          shared_room_->load.load(std::memory_order_relaxed) >= shared_room_->capacity / divisor);
}

void DeviceQueue::set_load(std::size_t commands) {
  if (shared_room_ != nullptr)
    shared_room_->load.fetch_add(commands - load(), std::memory_order_relaxed);  // It may wrap.
  load_.store(commands, std::memory_order_relaxed);
}

bool DeviceQueue::hold_if_half_full(Job& retry) {
  const std::lock_guard lock(mutex_);
  if (!is_filled(2)) return false;
  hold(retry);
  return true;
}

/// The queue must have work in flight.
void DeviceQueue::hold(Job& retry) {
  const std::lock_guard lock(retries_mutex_);
  retries_.push(retry);
  request_completion_event(in_flight_.front().work->value());
}

/// Enqueues the waits that the frontier does not cover. It first decides whether the previous work
/// needs an event, which must come ahead of the waits.
void DeviceQueue::enqueue_waits(std::span<const QueuePoint> waits, Entry& entry,
                                std::unique_lock<std::mutex>& lock) {
  const auto is_implied = [&](const QueuePoint& point) {
    return point.queue == this || frontier_->covers(point.queue->id_, point.value);
  };
  SmallVector<Wait, 4> needed;
  for (const QueuePoint& point : waits) {
    if (!is_implied(point)) needed.push_back({point, nullptr});
  }
  try {
    if (!needed.empty()) {
      lock.unlock();
      for (Wait& wait : needed) wait.recorded = wait.point.queue->event_for(wait.point.value);
      needed.erase_if([](const Wait& wait) { return !wait.recorded; });
      std::ranges::sort(needed, std::greater(),
                        [](const Wait& wait) { return wait.recorded->serial; });
      lock.lock();
    }
    if (tail_lacks_event() && tail_wants_event(*entry.work)) record_event();
    std::shared_ptr<Frontier> frontier;  // Events share the old one, so it must not change.
    for (const auto& [point, recorded] : needed) {
      if (fault_ || is_implied(point)) continue;
      queue_->wait(*recorded->event);
      entry.waited.push_back(recorded);
      device_.counters().waits.fetch_add(1, std::memory_order_relaxed);
      if (!frontier) frontier_ = frontier = std::make_shared<Frontier>(*frontier_);
      frontier->merge(*recorded->frontier);
      frontier->advance(recorded->queue, recorded->value);
    }
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    set_fault(std::current_exception());
  }
}

bool DeviceQueue::tail_wants_event(const Work& next) const {
  const Work& tail = *in_flight_.back().work;
  const bool are_attached = tail.attachment() == Work::Attachment::kToNext ||
                            next.attachment() == Work::Attachment::kToPrevious;
  // With several events in a full queue, it drains in steps and never runs empty.
  return (eager_events_ != 0 && !are_attached) || commands_since_event_ >= kCapacity / 4 ||
         completions_.awaited_value() == last_value() || tail.is_watched();
}

/// The first event at or after `value`; null if that work has ended without a fault.
EventRef DeviceQueue::event_for(std::uint64_t value) {
  const std::lock_guard lock(mutex_);
  if (value <= last_good_) return nullptr;
  EventRef recorded = first_event_from(value);
  if (!recorded) std::rethrow_exception(fault_);
  eager_events_ = kEagerEventsAfterWait;
  return recorded;
}

/// Records an event if none is at or after `value`, whose work is in flight. Null after a fault.
EventRef DeviceQueue::first_event_from(std::uint64_t value) {
  if (!fault_ && (events_.empty() || events_.back()->value < value)) record_event();
  return fault_ ? nullptr : *std::ranges::lower_bound(events_, value, {}, &RecordedEvent::value);
}

void DeviceQueue::record_event() {
  try {
    std::unique_ptr<backend::Event> event = queue_->record();
    events_.push_back(std::make_shared<RecordedEvent>(
        RecordedEvent{std::move(event), id_, last_value(), frontier_, pieces_since_event_,
                      events_recorded.fetch_add(1, std::memory_order_relaxed)}));
  } catch (...) {
    return set_fault(std::current_exception());
  }
  ++in_flight_.back().commands;
  set_load(load() + 1);
  commands_since_event_ = pieces_since_event_ = 0;
  if (eager_events_ != 0) --eager_events_;
  device_.counters().events.fetch_add(1, std::memory_order_relaxed);
}

void DeviceQueue::allow_gathering(bool is_allowed) {
  const std::lock_guard lock(mutex_);
  if (!fault_) queue_->allow_gathering(is_allowed);
}

void DeviceQueue::set_fault(std::exception_ptr fault) {
  if (fault_) return;
  fault_ = std::move(fault);
  log(LogLevel::kError, "a queue of {} has failed: {}", device_.name(), describe(fault_));
}

void DeviceQueue::await_end_of(const QueuePoint& point, std::uint64_t own_value) {
  DeviceQueue& other = *point.queue;
  if (other.last_ended() >= point.value) return;
  // Publishes this queue's progress first, because the other queue's thread may be waiting for it.
  last_ended_.store(own_value - 1);
  work_ended_.notify();
  other.request_completion_event(point.value);
  other.work_ended_.wait([&] { return other.last_ended() >= point.value; });
}

/// Ends all work up to a value, unless another thread has done so.
void DeviceQueue::retire(std::uint64_t up_to, const std::exception_ptr& fault) {
  const DefaultFloatingPointScope mode;  // A thread that waits may have any mode.
  const Trampoline scope;
  const std::lock_guard turn(retiring_);
  if (up_to <= last_ended()) return;
  std::unique_lock lock(mutex_);
  if (!fault) last_good_ = up_to;
  std::vector<Entry> ended;
  ended.reserve(std::min(in_flight_.size(), kCapacity / 4));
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
  set_load(load() - freed);
  // A retry may choose another queue, so an empty queue runs all retries: no later work may come to
  // wake them.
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

/// Fails the device's signal and all work in flight, once the device is done with that work's
/// memory. Releases `lock`.
void DeviceQueue::retire_with_fault(std::unique_lock<std::mutex>& lock) {
  const std::uint64_t last = last_value();
  const std::exception_ptr fault = fault_;
  lock.unlock();
  queue_->quiesce();
  device_.timeline().signal().fail(fault);
  retire(last, fault);
}

/// After a failed wait for an event: sets the fault, and drops the events once the device is done
/// with them.
void DeviceQueue::abandon_events(std::exception_ptr fault, std::unique_lock<std::mutex>& lock) {
  set_fault(std::move(fault));  // First, so that the driver gets no more work.
  lock.unlock();
  queue_->quiesce();
  lock.lock();
  events_.clear();
}

MemoryUser::Point DeviceQueue::keep(std::shared_ptr<void> object) {
  const std::lock_guard lock(mutex_);
  if (!in_flight_.empty()) kept_.emplace_back(last_value(), std::move(object));
  return {id_, last_value()};
}

bool DeviceQueue::has_waited_for(const MemoryUser::Point& point) {
  const std::lock_guard lock(mutex_);
  return frontier_->covers(point.queue, point.value);
}

void DeviceQueue::for_each_retry(const std::function<void(Job&)>& visit) {
  const std::lock_guard lock(retries_mutex_);
  retries_.for_each(visit);
}

void DeviceQueue::flush() {
  const std::lock_guard lock(mutex_);
  if (tail_lacks_event()) record_event();
  if (fault_) std::rethrow_exception(fault_);
}

std::uint64_t DeviceQueue::drain() noexcept {
  const std::uint64_t value = last_value();
  request_completion_event(value);
  work_ended_.wait(std::nothrow, [&] { return last_ended() >= value; });
  return value;
}

void DeviceQueue::synchronize() {
  const std::uint64_t value = drain();
  const std::lock_guard lock(mutex_);
  if (last_good_ < value) std::rethrow_exception(fault_);
}

}  // namespace tideline
