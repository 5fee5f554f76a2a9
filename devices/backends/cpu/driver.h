#pragma once

#include "devices/hal/backend.h"

namespace tideline::cpu {

extern const backend::Driver kDriver;

}  // namespace tideline::cpu
