#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "scheduler/planning/layout.h"

/// Functions that summarise the buffer accesses of many nodes, so that they can act as one task.
namespace tideline::planning {

/// Merges `accesses`, which are in program order, into disjoint regions. Neighbours with the same
/// mode are joined. A region reads or keeps its old contents only if its first access does.
std::vector<Access> combine(std::span<const Access> accesses, std::span<const Resource> resources);

/// Applies `combine` to the operands that are not windows, and appends the windows unchanged.
std::vector<Operand> with_fixed_views_combined(std::span<const Operand> operands,
                                               std::span<const Resource> resources);

/// Returns disjoint regions, sorted by resource and offset, such that each access lies within one.
std::vector<Access> cover(std::vector<Access> accesses, std::span<const Resource> resources);

/// The places that hold `operands`. Adjacent views share one, so that a run has few to look up.
std::vector<Access> places_for(std::span<const Operand> operands,
                               std::span<const Resource> resources);

/// Returns the index of the place that holds `region` of `resource`. There must be one.
std::size_t find_place(std::span<const Access> places, ResourceId resource, const Region& region);

/// Estimates the device memory that the result of `cover` needs.
std::size_t bytes_of(std::span<const Access> places);

}  // namespace tideline::planning
