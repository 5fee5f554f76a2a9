#pragma once

#include <tideline/policy.h>

#include "scheduler/policies/problem.h"
#include "scheduler/policies/schedule.h"

namespace tideline::policies {

/// Gives each task a processor and a time. The result depends on the arguments alone. Throws an
/// `Error` if the arguments are malformed, or if some task can run nowhere.
Schedule place(const TaskGraph& graph, const Machine& machine, Policy policy = Policy::kDefault);

/// No schedule is shorter than this, rounding aside. Throws as `place` does.
double makespan_bound(const TaskGraph& graph, const Machine& machine);

}  // namespace tideline::policies
