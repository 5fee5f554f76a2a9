#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "scheduler/policies/model.h"
#include "scheduler/policies/schedule.h"

namespace tideline::policies {

struct ListOptions {
  /// How many idle gaps of each group to remember, for later tasks to fill. The bound keeps the
  /// time for a huge graph from being quadratic.
  std::size_t gaps = 4096;
  /// At `task * groups + group`, what to add to a finish time when groups are compared. A task's
  /// penalty must be finite for some group that can run the task. May be empty.
  std::span<const double> penalties = {};
};

/// List scheduling: takes the tasks in `order`, which is topological, and puts each where it ends
/// first. A tie goes to the processor of the task's last predecessor. Overwrites `schedule`, which
/// must have the right size, and returns the number of steps that it took.
std::uint64_t schedule_list(const Model& model, std::span<const TaskId> order,
                            const ListOptions& options, Schedule& schedule);

}  // namespace tideline::policies
