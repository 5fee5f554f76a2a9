#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "scheduler/ops/op.h"

/// Turns a wait that could never end into an error.
namespace tideline::scheduler {

/// Throws if `awaited` is the task that the calling thread runs, or follows it.
void refuse_wait_for_own_successor(Op& awaited);

/// Calls `wait(deadline)` until that returns true. Now and then it looks for a cycle that keeps
/// `awaited` from ending, or for any if that is null, and throws one that is still there the next
/// time. `scheduler` gives null if the wait is over.
void wait_watchfully(Op* awaited, const std::function<std::shared_ptr<Scheduler>()>& scheduler,
                     const std::function<bool(Deadline)>& wait);

/// Whether some task has started, and each that has is waiting for another to end, or for a
/// peer. An op that waits for its driver counts as one that goes on. It is a snapshot.
bool all_started_tasks_wait(Scheduler& scheduler);

/// The tasks of `scheduler` that have been in `wait_watchfully` for a while, and what for.
std::vector<std::pair<OpRef, OpRef>> waits_inside_tasks(const Scheduler& scheduler);

}  // namespace tideline::scheduler
