#pragma once

#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// Ordinals count through the devices of all drivers. The parts of a device are its sub-devices.
extern const backend::Driver kDriver;

}  // namespace tideline::level_zero
