#pragma once

#include "scheduler/regions/box_map.h"

/// The geometry with which a `BoxMap` cuts and merges its entries. These functions change no entry.
namespace tideline::scheduler {

/// `cut` holds the parts inside `box` of the entries that stick out of `box`. Returns those
/// patches, followed by patches for all that sticks out.
BoxMap::Patches with_remnants(const BoxMap::Patches& cut, const Box& box);

/// `within` covers `box`, sorted by top and then by left edge. Returns patches for the same area in
/// which equal neighbours are joined. The result is not always smaller.
BoxMap::Patches merged(const BoxMap::Patches& within, const Box& box);

}  // namespace tideline::scheduler
