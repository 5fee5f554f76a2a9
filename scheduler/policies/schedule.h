#pragma once

#include <cstddef>
#include <vector>

#include "scheduler/policies/problem.h"

namespace tideline::policies {

/// Where and when each task runs, by task id.
struct Schedule {
  explicit Schedule(std::size_t tasks = 0) : processors(tasks), starts(tasks), ends(tasks) {}

  std::vector<ProcessorId> processors;
  std::vector<double> starts;
  std::vector<double> ends;
  double makespan = 0;

  friend bool operator==(const Schedule&, const Schedule&) = default;
};

/// An order with every task after its predecessors and after the earlier tasks of its processor. It
/// is the order of the ids if that order qualifies, and otherwise the order of the starts.
std::vector<TaskId> execution_order(const Schedule& schedule);

/// The group of each processor.
std::vector<GroupId> processor_groups(const Machine& machine);

}  // namespace tideline::policies
