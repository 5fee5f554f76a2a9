#include <memory>

#include <tideline/cuda_interop.h>

#include "base/errors.h"
#include "devices/backends/cuda/loader/status.h"
#include "runtime/interop/event_interop.h"
#include "runtime/interop/temporary_event.h"

namespace tideline::cuda {

TimePoint time_point(Runtime& runtime, DeviceContext& gpu, CUevent event,
                     std::source_location location) {
  const EventInterop interop(runtime, gpu, Backend::kCuda, location);
  if (event == nullptr) throw_invalid("the CUDA event to wait for is null");
  return interop.import_event([event](NativeContext& context) {
    TIDELINE_CUDA(cuStreamWaitEvent, context.cuda_stream(), event, 0);
  });
}

void stream_wait(Runtime& runtime, DeviceContext& gpu, CUstream stream, const Task& task,
                 std::source_location location) {
  const auto event = std::make_shared<TemporaryEvent>();
  EventInterop(runtime, gpu, Backend::kCuda, location)
      .export_event(task,
                    [event](NativeContext& context) { event->record(context.cuda_stream()); });
  // Call this on the caller's thread, because its thread and context define the default stream.
  TIDELINE_CUDA(cuStreamWaitEvent, stream, event->handle, 0);
}

}  // namespace tideline::cuda
