#pragma once

#include <span>

#include "scheduler/machine/device.h"
#include "scheduler/ops/use.h"

/// Slices that exchange halos need the fewest transfers if each device has one contiguous block of
/// their buffer.
namespace tideline::scheduler {

/// The largest view among `uses` that is written, if it is at most half of its buffer; else null.
const Use* written_slice(std::span<const Use> uses);

/// The device whose block holds the middle of `slice`, if the buffer is divided equally among the
/// candidates that are twins of `like`. Null if there are no two of those.
Device* block_owner(const Use& slice, const Device& like, std::span<Device* const> candidates);

}  // namespace tideline::scheduler
