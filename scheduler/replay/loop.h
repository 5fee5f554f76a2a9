#pragma once

#include "scheduler/replay/round_budget.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {

/// Submits one task that runs a plan round after round. How many there will be is not known in
/// advance, so it is ordered with other tasks as a whole, by all that the plan reads and writes.
/// The caller must be within a `Trampoline`.
OpRef submit_loop(const RunSpec& spec, const Repetition& repetition);

}  // namespace tideline::scheduler
