#pragma once

#include "scheduler/replay/control/round_budget.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {

/// Submits one task that runs a plan round after round. The number of rounds is not known in
/// advance, so the task is ordered with other tasks as a whole, by everything that the plan reads
/// and writes. Needs a `Trampoline`.
OpRef submit_loop(const RunSpec& spec, const Repetition& repetition);

}  // namespace tideline::scheduler
