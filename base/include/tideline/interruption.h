#pragma once

#include <functional>

#include <tideline/deadline.h>
#include <tideline/export.h>

/// Lets the binding of another language end a long wait, as Ctrl-C does in Python.
namespace tideline::detail {

/// Has the calling thread's waits for tasks, and its paused submissions, call `check` now and then.
/// No lock is held during the call. If `check` throws, so does the wait.
TIDELINE_API void set_interruption_check(void (*check)());

/// Calls the calling thread's check, if it has one.
void check_interruption();

/// Returns `wait(deadline)`. On a thread that has a check, it calls `wait` for short spans of time,
/// and the check between them.
TIDELINE_API bool wait_interruptibly(const std::function<bool(Deadline)>& wait, Deadline deadline);

}  // namespace tideline::detail
