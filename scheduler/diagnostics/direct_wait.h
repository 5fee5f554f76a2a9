#pragma once

#include "scheduler/ops/op.h"

/// The first phase of a wait with no timeout. The waiting thread polls the devices' queues and
/// retires their work itself, so that no second thread stands between a GPU and the waiter.
///
/// Both functions return when the wait is over, when no queue has work to poll for, or after a
/// millisecond. Inside a task they do nothing: the end of work can run a signal's callback or a
/// native function, and those do not belong on a task's stack.
namespace tideline::scheduler {

void poll_for(Op& op);

/// The context must stay open during the call.
void poll_for_all(const OpContext& context);

}  // namespace tideline::scheduler
