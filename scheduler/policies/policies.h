#pragma once

#include "scheduler/policies/model.h"
#include "scheduler/policies/schedule.h"

/// One function for each `Policy`.
namespace tideline::policies {

/// A list schedule or a `BlockScheduler`'s schedule, whichever is better in length and locality.
Schedule place_quickly(const Model& model);

/// Topcuoglu, Hariri and Wu, 2002.
Schedule place_by_heft(const Model& model);

/// Arabnejad and Barbosa, 2014.
Schedule place_by_peft(const Model& model);

/// A local search. Its schedule is never longer than that of any other policy.
Schedule place_by_search(const Model& model);

}  // namespace tideline::policies
