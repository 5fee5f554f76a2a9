#pragma once

#include <source_location>

#include <tideline/export.h>
#include <tideline/runtime.h>

// The pointee of `CUevent` and `cudaEvent_t`, declared here to avoid CUDA's headers.
struct CUevent_st;  // NOLINT(readability-identifier-naming)

/// Orders a runtime's tasks with an application's own CUDA streams. The GPU does the waiting.
///
/// `gpu` is the runtime's CUDA device whose queues carry the wait. Like a launch, each call blocks
/// while the queue is full. Both are thread-safe, but a `native` function must not call them.
namespace tideline::cuda {

/// Returns a time point that is reached when the work now captured in `event` is done. The event
/// may be recorded again or destroyed at once. `Runtime::wait_all` also waits for the time point.
TIDELINE_API TimePoint time_point(Runtime& runtime, DeviceContext& gpu, CUevent_st* event,
                                  std::source_location location = std::source_location::current());

/// Makes the later work of `stream` wait for `task`, which may also be a run or a write-back.
///
/// CUDA can safely wait only for work that is already enqueued. So this call blocks until the task
/// is in a device's queue or has ended, which takes long if the task depends on a `call`. If the
/// task is skipped or fails before that, the call throws and does not change the stream.
TIDELINE_API void stream_wait(Runtime& runtime, DeviceContext& gpu, CUstream_st* stream,
                              const Task& task,
                              std::source_location location = std::source_location::current());

}  // namespace tideline::cuda
