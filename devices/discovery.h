#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <tideline/device_info.h>
#include <tideline/error.h>

#include "devices/hal/backend.h"

namespace tideline {

/// The devices that a list names. Only the back ends in it are started.
std::vector<DeviceSpec> select_devices(std::string_view list);

/// Every real device that can compute, or that its driver could not describe.
std::vector<DeviceSpec> default_devices();

/// Its errors name the device.
std::shared_ptr<backend::Device> open_device(const DeviceSpec& spec,
                                             const backend::OpenOptions& options);

/// Throws `reason` with the name of the device, for a step of opening it.
[[noreturn]] void throw_cannot_open(const DeviceSpec& spec, const Error& reason);

}  // namespace tideline
