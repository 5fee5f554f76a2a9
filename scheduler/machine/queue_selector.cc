#include "scheduler/machine/queue_selector.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "base/errors.h"

namespace tideline::scheduler {

QueueSelector::QueueSelector(DeviceCore& device) {
  if (device.properties().compute_queues == 0)
    raise(ErrorCode::kUnavailable, "{} has no compute queue, so it cannot run tasks",
          device.name());
  if (!device.has_own_memory()) return;
  computing_ = device.properties().compute_queues;
  while (queues_.size() < first_dependent_copy() + dependent_copies_.size()) {
    const QueueKind kind = queues_.size() < computing_ ? QueueKind::kCompute : QueueKind::kCopy;
    queues_.push_back(std::make_unique<DeviceQueue>(device, QueueOptions{.kind = kind}));
  }
  last_depths_ = std::vector<std::atomic<std::uint64_t>>(queues_.size());
}

DeviceQueue& QueueSelector::choose(Route route, std::span<const QueuePoint> waits, bool is_quick,
                                   std::uint64_t& depth) {
  depth = std::max(depth, now_.load(std::memory_order_relaxed));
  const std::optional<std::size_t> shared = is_quick ? for_quick_work(waits) : std::nullopt;
  const std::size_t queue =
      shared                     ? *shared
      : route == Route::kCompute ? for_computing(waits, depth)
      : is_beside_task(route)
          ? beside_task(waits)
          : for_copying(route == Route::kCopyIn ? copy_in() : copy_out(), waits);
  depth = std::max(depth, free_at(queue)) + 1;
  last_depths_[queue].store(depth, std::memory_order_relaxed);
  return *queues_[queue];
}

std::uint64_t QueueSelector::free_at(std::size_t queue) const {
  const std::size_t load = queues_[queue]->load();
  if (load == 0) return 0;
  // Quick work in other queues moves the time past the depths of slow work that is still here.
  constexpr std::size_t kMostCommandsOfWork = 4;
  return std::max(last_depths_[queue].load(std::memory_order_relaxed),
                  now_.load(std::memory_order_relaxed) + load / kMostCommandsOfWork);
}

/// Quick work shares one queue, since events and waits between queues would cost more than the
/// work. Nothing if the work may have to wait for long, or if each queue has slow work.
std::optional<std::size_t> QueueSelector::for_quick_work(std::span<const QueuePoint> waits) const {
  const auto is_short = [](const QueuePoint& wait) {
    return wait.value <= wait.queue->last_ended() || wait.queue->has_only_quick_work();
  };
  if (!std::ranges::all_of(waits, is_short)) return std::nullopt;
  for (std::size_t index = 0; index < computing_; ++index) {
    if (queues_[index]->has_only_quick_work()) return index;
  }
  return std::nullopt;
}

std::size_t QueueSelector::for_computing(std::span<const QueuePoint> waits,
                                         std::uint64_t ready) const {
  // While one queue keeps up, others would only add events and waits, which cost as much as a small
  // kernel. Such a queue must not be given a wait that may be long.
  for (std::size_t index = 0; index < computing_; ++index) {
    const DeviceQueue& queue = *queues_[index];
    const auto may_be_long = [&](const QueuePoint& wait) {
      return wait.queue != &queue && wait.value > wait.queue->last_ended() &&
             !wait.queue->keeps_up();
    };
    if (queue.keeps_up() && std::ranges::none_of(waits, may_be_long)) return index;
  }
  // Otherwise the work goes right behind a predecessor, or into an empty queue, or where it starts
  // first. Among the queues that are free in time it takes the one that is free last, which leaves
  // the others for more urgent work.
  if (waits.size() == 1 && waits[0].value == waits[0].queue->last_value()) {
    for (std::size_t index = 0; index < computing_; ++index) {
      if (queues_[index].get() == waits[0].queue) return index;  // The usual case, in a chain.
    }
  }
  return std::ranges::min(std::views::iota(std::size_t{0}, computing_), {}, [&](std::size_t index) {
    const DeviceQueue& queue = *queues_[index];
    const auto wait = std::ranges::find(waits, &queue, &QueuePoint::queue);
    const bool is_in_line = wait != waits.end() && wait->value == queue.last_value();
    const std::uint64_t free = free_at(index);
    return std::tuple(!is_in_line, queue.load() != 0, std::max(free, ready), ~free);
  });
}

bool QueueSelector::is_next_in_line(std::span<const QueuePoint> waits, bool is_quick) const {
  if (is_quick && for_quick_work(waits)) return true;
  const DeviceQueue& queue = *queues_[beside_task(waits)];
  const auto wait = std::ranges::find(waits, &queue, &QueuePoint::queue);
  const bool is_last = wait != waits.end() && wait->value == queue.last_value();
  return busy_computing() <= (is_last && queue.load() != 0 ? 1 : 0);
}

/// The compute queue of the latest among `waits`, or else the first.
std::size_t QueueSelector::beside_task(std::span<const QueuePoint> waits) const {
  return std::ranges::max(std::views::iota(std::size_t{0}, computing_), {}, [&](std::size_t index) {
    const auto wait = std::ranges::find(waits, queues_[index].get(), &QueuePoint::queue);
    return wait != waits.end() ? wait->value : 0;
  });
}

std::size_t QueueSelector::for_copying(std::size_t direct, std::span<const QueuePoint> waits) {
  const auto wait = std::ranges::find_if(waits, [&](const QueuePoint& point) {
    return point.queue != queues_[direct].get() && point.value > point.queue->last_ended();
  });
  if (wait == waits.end()) return direct;
  // The transfer goes behind work that it has to wait for anyway, or else into the emptiest queue.
  const std::size_t best = std::ranges::min(
      std::views::iota(std::size_t{0}, dependent_copies_.size()), {}, [&](std::size_t index) {
        const DependentCopyQueue& dependent = dependent_copies_[index];
        const DeviceQueue& queue = *queues_[first_dependent_copy() + index];
        const bool is_in_line = dependent.awaited.load(std::memory_order_relaxed) == wait->queue &&
                                dependent.value.load(std::memory_order_relaxed) <= wait->value;
        return is_in_line || &queue == wait->queue ? 0 : 1 + queue.load();
      });
  dependent_copies_[best].awaited.store(wait->queue, std::memory_order_relaxed);
  dependent_copies_[best].value.store(wait->value, std::memory_order_relaxed);
  return first_dependent_copy() + best;
}

void QueueSelector::request_completion_events() const {
  for (const auto& queue : queues_) queue->request_completion_event(queue->last_value());
}

bool QueueSelector::hold_if_half_full(Job& retry) {
  return std::ranges::any_of(std::span(queues_).first(computing_),
                             [&](const auto& queue) { return queue->hold_if_half_full(retry); });
}

std::size_t QueueSelector::busy_computing() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      std::span(queues_).first(computing_), [](const auto& queue) { return queue->load() != 0; }));
}

std::string QueueSelector::name_of(const DeviceQueue& queue) const {
  const auto index = static_cast<std::size_t>(
      std::ranges::find(queues_, &queue, &std::unique_ptr<DeviceQueue>::get) - queues_.begin());
  if (index < computing_) return str_format("compute {}", index);
  if (index >= first_dependent_copy())
    return str_format("copy after wait {}", index - first_dependent_copy());
  return index == copy_in() ? "copy in" : "copy out";
}

}  // namespace tideline::scheduler
