#pragma once

#include <optional>

#include "scheduler/coherence/instance.h"

namespace tideline::scheduler {

/// Instances of one device that overlap, as bands with halos do, must copy the shared bytes to each
/// other again and again. Returns the region of one instance for `instance` and all such
/// neighbours, if those copies have cost as much as moving there would, and it takes no more
/// memory. The lock of the instance's owner must be held.
std::optional<Region> region_with_neighbours(const Instance& instance);

}  // namespace tideline::scheduler
