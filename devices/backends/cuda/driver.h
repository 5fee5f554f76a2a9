#pragma once

#include "devices/hal/backend.h"

namespace tideline::cuda {

extern const backend::Driver kDriver;

}  // namespace tideline::cuda
