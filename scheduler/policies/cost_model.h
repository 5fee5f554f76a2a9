#pragma once

#include <cstddef>

/// The default cost of a task that has no stated or measured cost. These are orders of magnitude,
/// which only have to rank devices.
namespace tideline::scheduler {

inline constexpr double kTaskSeconds = 5e-6;

/// The time of a task on one thread of the host.
constexpr double serial_seconds(double work_items, double bytes) {
  return work_items * 10e-9 + bytes * 1e-9;
}

/// How many host threads a device is worth.
constexpr double parallelism(std::size_t compute_units, bool is_gpu) {
  return static_cast<double>(compute_units) * (is_gpu ? 8 : 1);
}

}  // namespace tideline::scheduler
