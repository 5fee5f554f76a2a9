#pragma once

#include <cstddef>

#include <tideline/grid.h>

#include "devices/compiler/prelude/host_abi.h"

namespace tideline::cpu {

/// Runs the groups `first` to `last - 1` of a portable kernel on the calling thread.
///
/// The work-items of a group run one after another, as a loop in the kernel's library. Only when
/// one of them reaches a barrier do those after it start, each on a fiber, and from then on they
/// take turns from barrier to barrier. So a kernel pays for barriers only if it meets one, and a
/// work-item that has ended holds up nobody.
void run_groups(host_abi::Entry entry, const Grid& grid, const std::byte* arguments,
                std::size_t first, std::size_t last);

}  // namespace tideline::cpu
