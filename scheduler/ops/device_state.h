#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/small_vector.h"
#include "devices/submission/device_queue.h"
#include "scheduler/ops/op_memory.h"
#include "scheduler/ops/op_ref.h"
#include "scheduler/ops/tracer.h"

namespace tideline::scheduler {

class Instance;
class OpenChoice;
class Sample;

/// The state of an op on a device with memory or queues of its own.
struct DeviceState {
  using Waits = SmallVector<QueuePoint, 2, OpAllocator<QueuePoint>>;

  /// Makes the op wait on its device for the work at `point`, whose depth is `its_depth`.
  void add_wait(QueuePoint point, std::uint64_t its_depth) {
    depth = std::max(depth, its_depth);
    auto* const known = std::ranges::find(waits, point.queue, &QueuePoint::queue);
    if (known == waits.end()) return waits.push_back(point);
    known->value = std::max(known->value, point.value);
  }

  Waits waits;                   ///< The latest predecessor in each queue.
  std::uint64_t depth = 0;       ///< See `QueueSelector`.
  DeviceQueue* queue = nullptr;  ///< Set when the op is enqueued.
  bool is_quick = false;         ///< See `Work::is_quick`.
  bool may_fail_late = false;    ///< `faults` or `unproven` was not empty when the op was enqueued.
  std::atomic<bool> is_on_course{false};  ///< See `Op::is_on_course`.
  /// The seconds that placement has booked, if they rest on measurements.
  float measured_load = 0;
  /// Where the device keeps each use; null for an empty use.
  SmallVector<std::shared_ptr<Instance>, 4> instances;
  std::unique_ptr<Tracer::Timing> timing;
  std::shared_ptr<Sample> sample;  ///< Set if the op is timed for the estimator.
  /// Set if the op was submitted with its device still open. The pointer never changes.
  std::shared_ptr<OpenChoice> choice;
  FaultWatch faults;
  /// Predecessors that released the op when they were enqueued, and may still fail a bounds check.
  std::vector<OpRef> unproven;
};

}  // namespace tideline::scheduler
