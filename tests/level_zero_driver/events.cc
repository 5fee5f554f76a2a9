#include "tests/level_zero_driver/events.h"

#include <set>

namespace tideline::test_driver {
namespace {

struct EventPool : Object {
  ze_event_pool_desc_t description = {};
  std::vector<const Device*> devices;
  std::set<std::uint32_t> taken;
};

void create_pool(ze_context_handle_t context, const ze_event_pool_desc_t* description,
                 std::uint32_t count, ze_device_handle_t* devices, ze_event_pool_handle_t* handle) {
  EventPool& pool = make<EventPool>(handle, &get<Context>(context));
  pool.description = *description;
  for (std::uint32_t i = 0; i < count; ++i) pool.devices.push_back(&get<Device>(devices[i]));
}

void destroy_pool(ze_event_pool_handle_t pool) { destroy(get<EventPool>(pool)); }

void create_event(ze_event_pool_handle_t pool_handle, const ze_event_desc_t* description,
                  ze_event_handle_t* handle) {
  EventPool& pool = get<EventPool>(pool_handle);
  const Exclusive exclusive(pool);
  require(
      description->index < pool.description.count && pool.taken.insert(description->index).second,
      "events", "the place in the pool is taken, or past its end");
  Event& event = make<Event>(handle, &pool);
  event.context = static_cast<Context*>(pool.parent);
  event.is_host_visible = (pool.description.flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE) != 0;
  event.devices = pool.devices;
  event.index = description->index;
  event.signal_scope = description->signal;
  event.wait_scope = description->wait;
}

void create_counter_based(ze_context_handle_t context, ze_device_handle_t,
                          const ze_event_counter_based_desc_t* description,
                          ze_event_handle_t* handle) {
  require(profile().version >= ZE_API_VERSION_1_15, "versions", "the driver is too old for it");
  Event& event = make<Event>(handle, &get<Context>(context));
  event.context = &get<Context>(context);
  event.is_counter_based = true;
  event.is_host_visible = (description->flags & ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE) != 0;
  event.signal_scope = description->signal;
  event.wait_scope = description->wait;
  event.signal->has_happened = true;
  ++state().counter_events_made;
}

void destroy_event(ze_event_handle_t handle) {
  Event& event = get<Event>(handle);
  require(event.host_waiters == 0, "threads", "another thread waits for the event");
  if (!event.is_counter_based) static_cast<EventPool*>(event.parent)->taken.erase(event.index);
  destroy(event);
}

Event& ordinary_event(ze_event_handle_t handle) {
  Event& event = get<Event>(handle);
  require(!event.is_counter_based, "counter events", "the host cannot signal or reset one");
  return event;
}

void signal_from_host(ze_event_handle_t handle) {
  ordinary_event(handle).signal->has_happened = true;
  state().progress.notify_all();
}

/// Intel's driver writes to the list here.
void forget_signaller(Event& event) {
  const Object* list = std::exchange(event.signaller, nullptr);
  require(list == nullptr || state().objects.contains(list), "freeing",
          "the immediate list that signalled the event was destroyed before the host saw that");
}

void reset_from_host(ze_event_handle_t handle) {
  Event& event = ordinary_event(handle);
  require(event.pending_uses + event.host_waiters == 0, "event reset",
          "its signal, or a wait for it, has not ended");
  forget_signaller(event);
  *event.signal = {};
}

ze_result_t synchronize(ze_event_handle_t handle, std::uint64_t timeout) {
  Event& event = get<Event>(handle);
  require(event.is_host_visible, "scopes", "the event is not visible to the host");
  ++event.host_waiters;
  const ze_result_t result =
      host_wait(*event.context, timeout, [&] { return event.signal->has_happened; });
  --event.host_waiters;
  require(result != ZE_RESULT_SUCCESS || !event.signal->hidden.for_host, "scopes",
          "the host relies on an event that did not flush the writes before it for the host");
  if (result == ZE_RESULT_SUCCESS) forget_signaller(event);
  return result;
}

ze_result_t query(ze_event_handle_t handle) { return synchronize(handle, 0); }

}  // namespace
}  // namespace tideline::test_driver

using namespace tideline::test_driver;

ze_result_t zeGetEventPoolProcAddrTable(ze_api_version_t, ze_event_pool_dditable_t* table) {
  table->pfnCreate = entry<"zeEventPoolCreate", create_pool>;
  table->pfnDestroy = entry<"zeEventPoolDestroy", destroy_pool>;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetEventProcAddrTable(ze_api_version_t version, ze_event_dditable_t* table) {
  table->pfnCreate = entry<"zeEventCreate", create_event>;
  table->pfnDestroy = entry<"zeEventDestroy", destroy_event>;
  table->pfnHostSignal = entry<"zeEventHostSignal", signal_from_host>;
  table->pfnHostReset = entry<"zeEventHostReset", reset_from_host>;
  table->pfnHostSynchronize = entry<"zeEventHostSynchronize", synchronize>;
  table->pfnQueryStatus = entry<"zeEventQueryStatus", query>;
  if (version >= ZE_API_VERSION_1_15) {
    table->pfnCounterBasedCreate = entry<"zeEventCounterBasedCreate", create_counter_based>;
  }
  return ZE_RESULT_SUCCESS;
}
