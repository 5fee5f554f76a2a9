#include <tideline/level_zero_interop.h>

#include "base/errors.h"
#include "devices/backends/level_zero/loader/status.h"
#include "runtime/interop/event_interop.h"

namespace tideline::level_zero {
namespace {

void append_wait(ze_command_list_handle_t list, ze_event_handle_t event) {
  TIDELINE_ZE_CALL(zeCommandListAppendWaitOnEvents, list, 1, &event);
}

}  // namespace

TimePoint time_point(Runtime& runtime, DeviceContext& gpu, ze_event_handle_t event,
                     std::source_location location) {
  const EventInterop interop(runtime, gpu, Backend::kLevelZero, location);
  if (event == nullptr) throw_invalid("the Level Zero event to wait for is null");
  return interop.import_event(
      [event](NativeContext& context) { append_wait(context.level_zero_list(), event); });
}

// The caller supplies the event, because only the caller knows when its list has passed the wait.
void list_wait(Runtime& runtime, DeviceContext& gpu, ze_command_list_handle_t list,
               const Task& task, ze_event_handle_t event, std::source_location location) {
  const EventInterop interop(runtime, gpu, Backend::kLevelZero, location);
  if (list == nullptr) throw_invalid("the Level Zero list that is to wait is null");
  if (event == nullptr) throw_invalid("the Level Zero event to signal is null");
  interop.export_event(task, [event](NativeContext& context) {
    TIDELINE_ZE_CALL(zeCommandListAppendBarrier, context.level_zero_list(), event, 0, nullptr);
  });
  append_wait(list, event);
}

}  // namespace tideline::level_zero
