#pragma once

#include "scheduler/regions/box_map.h"

/// Where a `BoxMap` cuts its pieces. These change none of them.
namespace tideline::scheduler {

/// `cut` has the parts within `box` of pieces that stick out of it. Returns those, and after them
/// patches for all that sticks out.
BoxMap::Patches with_remnants(const BoxMap::Patches& cut, const Box& box);

/// `within` covers `box`, sorted by top and then by left edge. Returns patches for the same area
/// in which equal neighbours are joined. They need not be fewer.
BoxMap::Patches merged(const BoxMap::Patches& within, const Box& box);

}  // namespace tideline::scheduler
