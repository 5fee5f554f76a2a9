#pragma once

#include "scheduler/policies/model.h"

namespace tideline::policies {

/// No schedule is shorter than this, rounding aside.
double makespan_bound(const Model& model);

/// A weaker and much cheaper bound: all work over the speed of the whole machine, and the work that
/// only one group can do over that group's speed.
double capacity_bound(const Model& model);

}  // namespace tideline::policies
