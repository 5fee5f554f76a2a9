#pragma once

#include <functional>

#include "scheduler/ops/op.h"

/// The waits of user code. They keep wrapped memory current, and turn a wait that could never end
/// into an error.
namespace tideline::scheduler {

/// As `Task::wait_until` and `Task::done`.
bool wait_for_task(Op& op, Deadline deadline);
bool is_task_done(Op& op);

/// Waits until wrapped memory shows what the ended tasks of `context` wrote, and throws if that
/// fails. In a `native` function or a signal's callback, this only starts the transfers.
void wait_for_publication(const OpContext* context);

/// Throws if the calling thread is in a `native` function or a signal's callback. Work that is
/// ready may be waiting for that code to return.
void check_may_wait();

/// Calls `wait(deadline)` until that returns true. Now and then it looks for a cycle that keeps
/// `awaited` from ending, and throws if the same cycle is still there the next time.
void wait_checking_cycles(Op& awaited, const std::function<bool(Deadline)>& wait);
/// The same, for any cycle among the ops of `context`.
void wait_checking_cycles(OpContext& context, const std::function<bool(Deadline)>& wait);

}  // namespace tideline::scheduler
