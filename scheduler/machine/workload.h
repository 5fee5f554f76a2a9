#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>

#include <tideline/queue.h>

#include "scheduler/machine/time_model.h"

namespace tideline::scheduler {

class Device;
class KernelTimes;
class Sample;

inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// What a prediction rests on.
enum class Basis : std::uint8_t {
  kGuessed,   ///< No device has run anything like the launch.
  kAssumed,   ///< The user's `.cost()`, or the bytes of a task that is no launch.
  kInferred,  ///< A measurement on a device of another kind.
  kTwin,      ///< A measurement on a device of the same kind.
  kMeasured,
};

struct Prediction {
  /// The factor by which placement raises `seconds`, since a device that turns out slow costs more
  /// than one that is passed over.
  double doubt() const { return basis == Basis::kGuessed ? 32 : basis == Basis::kInferred ? 4 : 1; }

  /// Whether the launch is known to be so short that the host's work for it matters.
  bool is_short() const { return basis == Basis::kMeasured && seconds < 50e-6; }
  /// Whether such a launch would also gain less from running beside others than the events and
  /// waits between two queues cost.
  bool is_quick() const { return is_short() && seconds * (1 - occupancy) < 6e-6; }

  double seconds = 0;    ///< If the task has the device to itself.
  double occupancy = 1;  ///< The share of the device that the task keeps busy meanwhile.
  Basis basis = Basis::kGuessed;
};

/// What a task's time depends on. Only launches are measured; other tasks are guessed by their
/// bytes.
struct Workload {
  /// Describes a launch of `times`' kernel. `groups` is how many threads of the host it can use.
  static Workload of_launch(KernelTimes& times, std::span<const KernelArgument> arguments,
                            double work_items, double groups);

  /// The same launch, on `share` of its work-items.
  Workload part(double share) const;

  /// Thread-safe.
  Prediction on(const Device& device) const;

  /// Counts a launch that eager placement has not seen. Returns null unless it is to be timed.
  std::shared_ptr<Sample> sample_on(const Device& device) const;

  /// The time on `device`, in units of one work-item on one thread of the host, if the work-items
  /// were alike and only computed.
  double span_on(const Device& device) const;
  double occupancy_on(const Device& device) const;

  KernelTimes* kernel = nullptr;  ///< Null unless the task is a launch.
  Features features = {};
  double work_items = 1;
  double groups = 1;
  double bytes = 0;
  double stated_seconds = -1;  ///< Negative if the user gave no cost.
};

}  // namespace tideline::scheduler
