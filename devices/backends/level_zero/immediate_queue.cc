#include "devices/backends/level_zero/immediate_queue.h"

#include <cstdint>
#include <cstdlib>
#include <utility>

#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

/// With so many patterns in the driver, a queue starts to look for a chance to release them.
constexpr std::size_t kPatternsWorthReleasing = 256;
/// A queue that is never idle stops there, and makes further fills from single bytes.
constexpr std::size_t kMostDriverPatterns = 4096;

OwnedList create_immediate_list(const Queue::Setup& setup) {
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
      list_(create_immediate_list(setup)),
      gatherer_(setup, list_.get()) {}

void ImmediateQueue::signal(Event& event) {
  gatherer_.flush();
  event.append_to(list_.get());
  event.keep(list_);
}

void ImmediateQueue::fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) {
  Queue::fill(to, bytes, pattern);
  if (pattern.size() > 1) ++driver_patterns_;
}

std::size_t ImmediateQueue::max_fill_pattern() const {
  return driver_patterns_ < kMostDriverPatterns ? Queue::max_fill_pattern() : 1;
}

ze_command_list_handle_t ImmediateQueue::list() {
  release_patterns_if_idle();
  gatherer_.flush();
  return list_.get();
}

ze_command_list_handle_t ImmediateQueue::list_for_launch() {
  release_patterns_if_idle();
  return gatherer_.list_for_launch();
}

void ImmediateQueue::release_patterns_if_idle() {
  // Whoever has waited for the queue has waited for an event, so the list is likely idle only then.
  if (std::exchange(ends_with_event_, false) && driver_patterns_ >= kPatternsWorthReleasing &&
      setup().context->features().has_list_synchronize() &&
      is_ready(api().zeCommandListHostSynchronize(list_.get(), 0),
               "zeCommandListHostSynchronize")) {
    driver_patterns_ = 0;
  }
}

std::unique_ptr<Event> ImmediateQueue::submit(FillPatterns& patterns) {
  auto event = std::make_unique<Event>(setup().context, counter_device_);
  signal(*event);
  event->on_submitted(patterns, gatherer_.take_appended());
  ends_with_event_ = true;
  return event;
}

void ImmediateQueue::drain() {
  // Synchronizing the list needs no new event, and the driver may have run out of events.
  if (setup().context->features().has_list_synchronize()) {
    gatherer_.try_flush();  // The earlier commands must end, even if these launches are lost.
    return TIDELINE_ZE_CALL(zeCommandListHostSynchronize, list_.get(), UINT64_MAX);
  }
  FillPatterns none;
  submit(none)->wait();
}

}  // namespace tideline::level_zero
