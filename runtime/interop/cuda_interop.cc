#include <memory>

#include <tideline/cuda_interop.h>

#include "base/errors.h"
#include "devices/backends/cuda/loader/status.h"
#include "runtime/interop/event_interop.h"

namespace tideline::cuda {
namespace {

/// A stream's wait outlives the event that it was given.
struct PassingEvent {
  ~PassingEvent() {
    if (handle != nullptr) TIDELINE_CUDA_RELEASE(cuEventDestroy, handle);
  }
  CUevent handle = nullptr;
};

}  // namespace

TimePoint time_point(Runtime& runtime, DeviceContext& gpu, CUevent event,
                     std::source_location location) {
  const EventInterop interop(runtime, gpu, Backend::kCuda, location);
  if (event == nullptr) throw_invalid("the CUDA event to wait for is null");
  return interop.take_in([event](NativeContext& context) {
    TIDELINE_CUDA(cuStreamWaitEvent, context.cuda_stream(), event, 0);
  });
}

void stream_wait(Runtime& runtime, DeviceContext& gpu, CUstream stream, const Task& task,
                 std::source_location location) {
  const auto event = std::make_shared<PassingEvent>();
  EventInterop(runtime, gpu, Backend::kCuda, location)
      .give_out(task, [event](NativeContext& context) {
        TIDELINE_CUDA(cuEventCreate, &event->handle, CU_EVENT_DISABLE_TIMING);
        TIDELINE_CUDA(cuEventRecord, event->handle, context.cuda_stream());
      });
  // On this thread and in its context, which say what a default stream is.
  TIDELINE_CUDA(cuStreamWaitEvent, stream, event->handle, 0);
}

}  // namespace tideline::cuda
