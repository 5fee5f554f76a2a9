#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "scheduler/planning/layout.h"

/// What many nodes do to their buffers, taken together.
namespace tideline::planning {

/// `accesses` are in the order of the program. In the result, neighbours of one mode are joined,
/// and a region reads or keeps its old contents only if its first access does.
std::vector<Access> combine(std::span<const Access> accesses, std::span<const Slot> slots);

/// `combine` for the operands that are no windows, and then the windows as they are.
std::vector<Operand> with_fixed_views_combined(std::span<const Operand> operands,
                                               std::span<const Slot> slots);

/// Regions that do not overlap, by slot and offset, such that each of `accesses` is held by one.
std::vector<Access> cover(std::vector<Access> accesses, std::span<const Slot> slots);

/// About what a device takes for the result of `cover`.
std::size_t bytes_of(std::span<const Access> places);

}  // namespace tideline::planning
