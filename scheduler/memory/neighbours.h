#pragma once

#include <optional>
#include <vector>

#include "scheduler/coherence/instance.h"

namespace tideline::scheduler {

/// `instance`, and the instances of its device that overlap it directly or through others, as bands
/// with halos do. The lock of the instance's owner must be held.
std::vector<Instance*> with_neighbours(Instance& instance);

/// Neighbours must copy the bytes that they share to each other again and again. Returns the region
/// of one instance for them all, if those copies have cost as much as moving there would, and it
/// takes no more memory.
std::optional<Region> merged_region(const std::vector<Instance*>& neighbours);

}  // namespace tideline::scheduler
