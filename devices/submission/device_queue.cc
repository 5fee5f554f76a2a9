#include "devices/submission/device_queue.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/cpus.h"

namespace tideline {
namespace {

/// A CUDA launch blocks once a stream holds about 1,024 commands.
constexpr std::size_t kMaxLoad = 512;

/// An event at least this often, so that a full queue drains in steps and never runs dry.
constexpr std::size_t kMaxUnmarked = kMaxLoad / 4;

/// An event that is recorded late makes its waiter wait for more than it needs. So the first work
/// of an idle queue is marked unasked, and so is what follows a wait that found no event.
constexpr std::size_t kMarksAfterIdle = 3;
constexpr std::size_t kMarksAfterMiss = 16;

std::atomic<std::uint64_t> markers_recorded{0};

}  // namespace

DeviceQueue::DeviceQueue(DeviceCore& device, const QueueOptions& options)
    : device_(device),
      queue_(device.backend().create_queue(options)),
      marks_after_idle_(events_are_cheap(options) ? kMarksAfterIdle : 0),
      is_polled_(device.properties().type == DeviceType::kGpu && available_cpus() > 2) {
  // It starts now, because work that a task hands over later has no way to report a refusal.
  thread_ = Thread("tideline-queue", [this] { monitor(); });
}

DeviceQueue::~DeviceQueue() {
  closing_.store(true);
  request_completion_event(last_value());
  work_came_.notify();
  thread_.join();
  if (locals_.empty()) return;
  try {
    queue_->with_native([&](void*) { locals_.clear(); });
  } catch (const Error& error) {
    log(LogLevel::kWarning, "closing a queue of {}: {}", device_.name(), error.what());
  }
}

std::uint64_t DeviceQueue::submit(Work& work, std::span<const QueuePoint> waits, Job* retry) {
  std::unique_lock lock(mutex_);
  if (retry != nullptr && load() >= kMaxLoad) {
    const std::lock_guard retries_lock(retries_mutex_);
    retries_.push(*retry);
    request_completion_event(in_flight_.front().work->value());
    return 0;
  }

  Entry entry{&work, 0, {}};
  enqueue_waits(waits, entry, lock);
  if (in_flight_.empty()) {
    marks_ahead_ = std::max(marks_ahead_, marks_after_idle_);
    busy_since_ = Deadline::clock::now();
  }

  const std::uint64_t value = device_.timeline().take(work);
  Encoder encoder(*queue_, device_, locals_);
  if (!fault_) work.encode(encoder);
  device_.counters().launches.fetch_add(encoder.launches(), std::memory_order_relaxed);
  entry.commands = std::max<std::size_t>(entry.waited.size() + encoder.commands(), 1);
  unmarked_commands_ += entry.commands;
  load_.store(load() + entry.commands, std::memory_order_relaxed);
  in_flight_.push_back(std::move(entry));
  last_value_.store(value);
  work.on_enqueued({this, value});
  work_came_.notify();
  return value;
}

/// Also decides on an event for the work before, which must come ahead of the waits.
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
      for (Wait& wait : needed) wait.marker = wait.point.queue->marker_for(wait.point.value);
      needed.erase_if([](const Wait& wait) { return !wait.marker; });
      std::ranges::sort(needed, std::greater(), [](const Wait& wait) { return wait.marker->age; });
      lock.lock();
    }
    if (tail_is_unmarked() &&
        (marks_ahead_ != 0 || unmarked_commands_ >= kMaxUnmarked ||
         wanted_.load() == last_value() || in_flight_.back().work->is_watched())) {
      mark_tail();
    }
    for (const auto& [point, marker] : needed) {
      if (fault_ || is_implied(point)) continue;
      queue_->wait(*marker->event);
      entry.waited.push_back(marker);
      device_.counters().waits.fetch_add(1, std::memory_order_relaxed);
      auto frontier = std::make_shared<Frontier>(*frontier_);
      frontier->merge(*marker->frontier);
      frontier->advance(marker->queue, marker->value);
      frontier_ = std::move(frontier);
    }
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    set_fault(std::current_exception());
  }
}

/// The first event at or after `value`; null if that work has ended well.
DeviceQueue::MarkerRef DeviceQueue::marker_for(std::uint64_t value) {
  const std::lock_guard lock(mutex_);
  if (value <= last_good_) return nullptr;
  if (!fault_ && (markers_.empty() || markers_.back()->value < value)) mark_tail();
  if (fault_) std::rethrow_exception(fault_);
  const MarkerRef& marker = *std::ranges::lower_bound(markers_, value, {}, &Marker::value);
  if (marker->value != value) marks_ahead_ = kMarksAfterMiss;
  return marker;
}

void DeviceQueue::mark_tail() {
  try {
    std::unique_ptr<backend::Event> event = queue_->record();
    markers_.push_back(
        std::make_shared<Marker>(Marker{std::move(event), id_, last_value(), frontier_,
                                        markers_recorded.fetch_add(1, std::memory_order_relaxed)}));
  } catch (...) {
    return set_fault(std::current_exception());
  }
  ++in_flight_.back().commands;
  load_.store(load() + 1, std::memory_order_relaxed);
  unmarked_commands_ = 0;
  if (marks_ahead_ != 0) --marks_ahead_;
  device_.counters().events.fetch_add(1, std::memory_order_relaxed);
}

void DeviceQueue::set_fault(std::exception_ptr fault) {
  if (fault_) return;
  fault_ = std::move(fault);
  log(LogLevel::kError, "a queue of {} has failed: {}", device_.name(), describe(fault_));
}

void DeviceQueue::request_completion_event(std::uint64_t value) noexcept {
  std::uint64_t wanted = wanted_.load();
  while (wanted < value && !wanted_.compare_exchange_weak(wanted, value)) {
  }
  if (is_polled_ && value > std::max(wanted, last_ended())) announce_polling();
  request_came_.notify();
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
  if (tail_is_unmarked()) mark_tail();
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
