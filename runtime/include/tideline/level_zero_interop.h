#pragma once

#include <source_location>

#include <tideline/export.h>
#include <tideline/level_zero.h>
#include <tideline/runtime.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
struct _ze_event_handle_t;

/// Orders a runtime's tasks with an application's own command lists. The GPU does the waiting.
///
/// `gpu` is the runtime's Level Zero device whose queues carry the wait. Events must belong to its
/// context, and be usable on it. Each call blocks while the queue is full. Both functions are
/// thread-safe, but a `native` function must not call them.
namespace tideline::level_zero {

/// Returns a time point that is reached when `event` is signalled. The signal must not depend on a
/// task that is submitted later, because that task may be queued behind the wait. Do not reset or
/// destroy the event until the time point is reached. `Runtime::wait_all` also waits for it.
TIDELINE_API TimePoint time_point(Runtime& runtime, DeviceContext& gpu, _ze_event_handle_t* event,
                                  std::source_location location = std::source_location::current());

/// Makes the later commands of `list` wait for `task`, which may also be a run or a write-back.
/// Tideline signals `event` for this. The event must be unsignalled, and the caller may reuse it
/// once the list has passed the wait.
///
/// A waiting list may block the engine that the task needs. So this call blocks until the task is
/// in a device's queue or has ended, which takes long if the task depends on a `call`. If the task
/// is skipped or fails before that, the call throws and changes neither the list nor the event.
TIDELINE_API void list_wait(Runtime& runtime, DeviceContext& gpu, _ze_command_list_handle_t* list,
                            const Task& task, _ze_event_handle_t* event,
                            std::source_location location = std::source_location::current());

}  // namespace tideline::level_zero
