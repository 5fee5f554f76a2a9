#pragma once

#include "base/threading/driver_stall_guard.h"

namespace tideline::cuda {

inline constinit DriverStallGuard driver_stall_guard;

/// Hold this around a driver call that may wait for every kernel of its context, and that blocks
/// the launches, events and allocations of all threads meanwhile.
struct Stall : DriverStallGuard::Exclusive {
  Stall() : Exclusive(driver_stall_guard) {}
};

}  // namespace tideline::cuda
