#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "scheduler/policies/problem.h"

/// What placement assumes of tasks and devices that have not been measured. These are orders of
/// magnitude, which only have to rank devices.
namespace tideline::policies {

/// The least time of a task that has no stated cost. Smaller differences are noise.
inline constexpr double kLeastTaskSeconds = 5e-6;

/// How many lanes of a GPU one thread of the host is worth.
inline constexpr double kGpuLaneSlowdown = 8;

/// The time on one thread of the host, for a task that has no stated cost.
constexpr double serial_seconds(double bytes) { return std::max(kLeastTaskSeconds, bytes * 1e-9); }

/// A device as a group of equal processors, each of which runs one task at a time. A task with a
/// stated cost takes that long on any processor. Any other takes `serial_seconds / width`.
struct DeviceSpeed {
  /// The host's threads are a processor each. A device with memory of its own is one processor.
  static constexpr DeviceSpeed of(std::uint32_t compute_units, bool has_own_memory, bool is_gpu) {
    if (!has_own_memory) return {.processors = compute_units};
    return {.width = compute_units * (is_gpu ? 8.0 : 1.0)};
  }

  std::uint32_t processors = 1;
  double width = 1;  ///< How many threads of the host one processor is worth.
  Link to_host = {};
};

/// The link between two devices. Unless it `is_direct`, the data stops on the host.
constexpr Link link_between(const DeviceSpeed& from, const DeviceSpeed& to, bool is_direct) {
  const Link& out = from.to_host;
  const Link& in = to.to_host;
  if (is_direct) return {std::max(out.latency, in.latency), std::min(out.bandwidth, in.bandwidth)};
  return {out.latency + in.latency, 1 / (1 / out.bandwidth + 1 / in.bandwidth)};
}

}  // namespace tideline::policies
