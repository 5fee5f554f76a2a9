#pragma once

#include <limits>
#include <span>
#include <vector>

#include "devices/core/device_core.h"

namespace tideline {

/// Returns a matrix in which `[i][j]` says whether device i can copy from the memory of device j.
///
/// Drivers of both vendors have been seen to claim peer access and deliver wrong bytes. So each
/// claim is tested with a small copy, and a false claim is logged and ignored.
std::vector<std::vector<bool>> probe_peers(std::span<const DeviceCore* const> devices);

struct LinkSpeed {
  double latency = 0;  ///< In seconds.
  double bytes_per_second = std::numeric_limits<double>::infinity();
};

inline constexpr LinkSpeed kTypicalLink{5e-6, 25e9};

/// Times a small and a large copy from pinned memory to the device, for a few milliseconds. If the
/// copies fail, it returns `kTypicalLink`.
LinkSpeed measure_link(const DeviceCore& device);

}  // namespace tideline
