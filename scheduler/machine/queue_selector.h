#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "devices/submission/device_queue.h"
#include "scheduler/machine/route.h"

namespace tideline::scheduler {

/// A device's queues, and the choice among them. A device that works on the host's memory has none.
///
/// Work is enqueued long before it can start, and holds up everything behind it in its queue. To
/// foresee such delays, each op has a *depth*: the time at which it would end if every op took one
/// unit of time. Depths are only hints. Thread-safe.
class QueueSelector {
 public:
  /// Throws if the device cannot compute.
  explicit QueueSelector(DeviceCore& device);

  /// On entry, `depth` is the greatest depth among `waits`. On return, it is the work's own.
  /// `is_quick` is as in `Work`.
  DeviceQueue& choose(Route route, std::span<const QueuePoint> waits, bool is_quick,
                      std::uint64_t& depth);
  void note_end(std::uint64_t depth) {
    if (depth > now_.load(std::memory_order_relaxed)) now_.store(depth, std::memory_order_relaxed);
  }

  /// Whether work with these `waits` would gain nothing from another queue: it is quick and joins
  /// other quick work, or it follows all that the compute queues have, and that is in one queue.
  bool is_next_in_line(std::span<const QueuePoint> waits, bool is_quick) const;

  /// The compute queues come first.
  const std::vector<std::unique_ptr<DeviceQueue>>& all() const { return queues_; }

  /// Has each queue report the end of its work so far without delay.
  void request_completion_events() const;

  /// If a compute queue is half full, runs `retry` once some of its work has ended, and returns
  /// true.
  bool hold_if_half_full(Job& retry);

  /// How many compute queues there are.
  std::size_t computing() const { return computing_; }

  /// As in "compute 0" and "copy in".
  std::string name_of(const DeviceQueue& queue) const;

 private:
  /// A copy queue for transfers that wait for another queue. In an ordinary copy queue, they would
  /// hold up transfers that could start at once.
  struct DependentCopyQueue {
    // The point that the queue's last transfer waits for.
    std::atomic<const DeviceQueue*> awaited{nullptr};
    std::atomic<std::uint64_t> value{0};
  };

  // Indices into `queues_`.
  std::size_t copy_in() const { return computing_; }
  std::size_t copy_out() const { return computing_ + 1; }
  std::size_t first_dependent_copy() const { return computing_ + 2; }

  std::optional<std::size_t> for_quick_work(std::span<const QueuePoint> waits) const;
  std::size_t for_computing(std::span<const QueuePoint> waits, std::uint64_t ready) const;
  std::size_t beside_task(std::span<const QueuePoint> waits) const;
  std::size_t for_copying(std::size_t direct, std::span<const QueuePoint> waits);
  std::size_t busy_computing() const;
  /// The depth from which a queue could take up more work.
  std::uint64_t free_at(std::size_t queue) const;

  std::size_t computing_ = 0;  // The number of compute queues.
  std::vector<std::unique_ptr<DeviceQueue>> queues_;
  std::vector<std::atomic<std::uint64_t>> last_depths_;  // By queue.
  std::array<DependentCopyQueue, 2> dependent_copies_;
  alignas(64) std::atomic<std::uint64_t> now_{0};  // The greatest depth that has ended.
};

}  // namespace tideline::scheduler
