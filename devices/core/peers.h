#pragma once

#include <limits>
#include <span>
#include <vector>

#include "devices/core/device_core.h"

namespace tideline {

/// For each device, and each other, whether the first can copy from the memory of the second.
///
/// Drivers of both vendors have been seen to claim peer access and deliver wrong bytes. So each
/// claim is tried with a small copy, and one that does not hold is logged and not believed.
std::vector<std::vector<bool>> probe_peers(std::span<const DeviceCore* const> devices);

struct LinkSpeed {
  double latency = 0;  ///< In seconds.
  double bytes_per_second = std::numeric_limits<double>::infinity();
};

/// Times a small and a large copy from pinned memory to the device, for a few milliseconds. If they
/// cannot be made, it gives the figures of a typical link.
LinkSpeed measure_link(const DeviceCore& device);

}  // namespace tideline
