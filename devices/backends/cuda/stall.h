#pragma once

#include "base/turnstile.h"

namespace tideline::cuda {

inline constinit Turnstile driver_turnstile;

/// Brackets a call that may wait for every kernel of its context, and that blocks the launches,
/// events and allocations of all threads meanwhile.
struct Stall : Turnstile::Closure {
  Stall() : Closure(driver_turnstile) {}
};

}  // namespace tideline::cuda
