#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <tideline/device_info.h>
#include <tideline/error.h>

#include "devices/hal/backend.h"

namespace tideline {

/// The devices that a list names. Only the back ends that the list names are started.
std::vector<DeviceSpec> select_devices(std::string_view list);

/// Every real device that can compute, or that its driver could not describe.
std::vector<DeviceSpec> default_devices();

/// Opens a device. The message of any error names the device.
std::shared_ptr<backend::Device> open_device(const DeviceSpec& spec,
                                             const backend::OpenOptions& options);

/// Throws `reason` as a failure to open the device, with the device's name.
[[noreturn]] void throw_cannot_open(const DeviceSpec& spec, const Error& reason);

}  // namespace tideline
