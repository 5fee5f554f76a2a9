#include "devices/backends/level_zero/immediate_queue.h"

#include <cstdint>
#include <cstdlib>

#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

OwnedList create_list(const Queue::Setup& setup) {
  ze_command_queue_desc_t description = setup.description();
  if (setup.list_is_in_order()) description.flags = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
  auto list = TIDELINE_ZE_CREATE(OwnedList, zeCommandListCreateImmediate, setup.context->handle(),
                                 setup.hardware.handle, &description);
  // The validation layer's lifetime check mistakes a new immediate list for a closed one.
  if (std::getenv("ZE_ENABLE_HANDLE_LIFETIME")) TIDELINE_ZE_CALL(zeCommandListReset, list.get());
  return list;
}

}  // namespace

ImmediateQueue::ImmediateQueue(const Setup& setup, bool counter_events)
    : Queue(setup),
      counter_device_(counter_events && setup.list_is_in_order() ? setup.hardware.handle : nullptr),
      list_(create_list(setup)) {}

std::unique_ptr<Event> ImmediateQueue::submit(FillPatterns& patterns) {
  auto event = std::make_unique<Event>(setup().context, counter_device_);
  event->append_to(list());
  event->on_submitted(patterns);
  return event;
}

void ImmediateQueue::drain() {
  // Synchronizing the list needs no new event, and the driver may have run out of events.
  if (setup().context->features().has_list_synchronize()) {
    return TIDELINE_ZE_CALL(zeCommandListHostSynchronize, list(), UINT64_MAX);
  }
  FillPatterns none;
  submit(none)->wait();
}

}  // namespace tideline::level_zero
