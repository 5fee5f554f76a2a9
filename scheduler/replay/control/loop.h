#pragma once

#include "scheduler/replay/control/round_budget.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {

/// Submits one task that runs a plan round after round. The number of rounds is not known in
/// advance, so the task is ordered with other tasks as a whole, by everything that the plan reads
/// and writes. Needs a `Trampoline`.
OpRef submit_loop(const RunSpec& spec, const Repetition& repetition);

/// As `check_child`, for a run or a repetition. Only `submit_loop` can put it in its parent's
/// place, as that takes one op which stands for all of it.
bool check_run_as_child(const RunSpec& spec, const Repetition& repetition);

}  // namespace tideline::scheduler
