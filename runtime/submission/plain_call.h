#pragma once

#include <tideline/basic_builder.h>
#include <tideline/task.h>

#include "scheduler/scheduler.h"

namespace tideline {

/// The short way for the commonest tasks: a `call` with no edges and no options, whose device needs
/// no thought. Outside a task, that is the host as the only device. Inside a task, it is that
/// task's own device, and the call must have no views.
///
/// Returns an empty handle, and does nothing, for any other task or any doubtful argument.
Task try_plain_call(scheduler::Scheduler& scheduler, const detail::TaskSpec& spec,
                    const detail::ClosureWork& work);

}  // namespace tideline
