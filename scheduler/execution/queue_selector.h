#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "devices/submission/device_queue.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// A device's queues, and the choice among them. One that works on the host's memory has none.
///
/// Work is enqueued long before it can start, and holds up all that is behind it. To foresee that,
/// each piece of work has a *depth*: when it would end if each took one unit of time. Depths are
/// hints, and order nothing. Thread-safe.
class QueueSelector {
 public:
  /// Throws if the device cannot compute.
  explicit QueueSelector(DeviceCore& device);

  /// `depth` is that of the deepest of `waits`, and becomes that of the work itself.
  DeviceQueue& choose(Route route, std::span<const QueuePoint> waits, std::uint64_t& depth);
  void note_end(std::uint64_t depth) {
    if (depth > now_.load(std::memory_order_relaxed)) now_.store(depth, std::memory_order_relaxed);
  }

  /// Those for computing come first.
  const std::vector<std::unique_ptr<DeviceQueue>>& all() const { return queues_; }

  /// As in "compute 0" and "copy in".
  std::string name_of(const DeviceQueue& queue) const;

 private:
  /// A copy queue for transfers that wait for another queue, and would hold up those that need not.
  struct DependentCopyQueue {
    // What its last transfer waits for.
    std::atomic<const DeviceQueue*> awaited{nullptr};
    std::atomic<std::uint64_t> value{0};
  };

  // Positions among the queues, behind the `computing_` ones.
  std::size_t copy_in() const { return computing_; }
  std::size_t copy_out() const { return computing_ + 1; }
  std::size_t first_dependent_copy() const { return computing_ + 2; }

  std::size_t for_computing(std::span<const QueuePoint> waits, std::uint64_t ready) const;
  std::size_t for_copying(std::size_t direct, std::span<const QueuePoint> waits);
  /// The depth from which a queue could take up more work.
  std::uint64_t free_at(std::size_t queue) const;

  std::size_t computing_ = 0;
  std::vector<std::unique_ptr<DeviceQueue>> queues_;
  std::vector<std::atomic<std::uint64_t>> last_depths_;  // By queue.
  std::array<DependentCopyQueue, 2> dependent_copies_;
  alignas(64) std::atomic<std::uint64_t> now_{0};  // The greatest depth that has ended.
};

}  // namespace tideline::scheduler
