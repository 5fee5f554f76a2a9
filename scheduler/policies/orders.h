#pragma once

#include <span>
#include <vector>

#include "scheduler/policies/model.h"

/// Orders for list scheduling. Each is topological, and breaks ties by priority and then by id.
namespace tideline::policies {

/// By falling upward rank: the longest path from a task's start to the end, at mean times.
/// `ranks` is scratch memory, with room for each task.
std::vector<TaskId> order_by_rank(const Model& model, std::span<double> ranks);

/// The next task is always the most urgent of those whose predecessors are all in the order.
std::vector<TaskId> order_by_urgency(const Model& model, const Edges& successors,
                                     std::span<const double> urgencies);

/// Drops the last bits of a time, so that sums which differ only in their rounding tie.
double coarsen(double time);

}  // namespace tideline::policies
