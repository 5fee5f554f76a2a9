#pragma once

#include <vector>

#include <tideline/device_info.h>

#include "devices/backends/level_zero/loader/hardware.h"

namespace tideline::level_zero {

/// A driver under the loader.
struct InstalledDriver {
  ze_driver_handle_t handle = nullptr;
  DriverFeatures features = {};
  std::vector<Hardware> devices = {};
};

/// The drivers that have a device, in the loader's order. If there is none, throws `kUnavailable`
/// with the reason. The first success is cached for the life of the process, so ordinals never
/// change. Thread-safe.
const std::vector<InstalledDriver>& installed_drivers();

struct Location {
  const InstalledDriver& driver;
  const Hardware& hardware;
};

/// Throws `kUnavailable` if there is no such device or sub-device.
Location locate(const DeviceSpec& spec);

}  // namespace tideline::level_zero
