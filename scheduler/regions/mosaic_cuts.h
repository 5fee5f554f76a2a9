#pragma once

#include "scheduler/regions/mosaic.h"

/// Where a `Mosaic` cuts its pieces. These change none of them.
namespace tideline::scheduler {

/// `cut` has the parts within `box` of pieces that stick out of it. Returns those, and after them
/// patches for all that sticks out.
Mosaic::Patches with_remains(const Mosaic::Patches& cut, const Box& box);

/// `within` covers `box`, sorted by top and then by left edge. Returns patches for the same area
/// in which equal neighbours are joined. They need not be fewer.
Mosaic::Patches merged(const Mosaic::Patches& within, const Box& box);

}  // namespace tideline::scheduler
