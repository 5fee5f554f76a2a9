#pragma once

#include <span>
#include <vector>

#include "devices/core/device_core.h"

namespace tideline {

/// Returns a matrix in which `[i][j]` says whether device i can copy from the memory of device j.
///
/// Drivers of both vendors have been seen to claim peer access and deliver wrong bytes. So each
/// claim is tested with a small copy, and a false claim is logged and ignored.
std::vector<std::vector<bool>> probe_peers(std::span<const DeviceCore* const> devices);

}  // namespace tideline
