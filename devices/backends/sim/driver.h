#pragma once

#include "devices/hal/backend.h"

namespace tideline::sim {

extern const backend::Driver kDriver;

}  // namespace tideline::sim
