// Command lists, command queues and fences.

#include "tests/level_zero_driver/lists.h"

namespace tideline::test_driver {
namespace {

struct Queue : Object {
  Context* context = nullptr;
  Device* device = nullptr;
  std::uint32_t ordinal = 0;
  std::unique_ptr<Engine> engine;
};

struct Fence : Object {
  bool has_happened = false;
};

template <class T, class Handle>
T& make_on_ordinal(Handle* handle, ze_context_handle_t context, ze_device_handle_t device,
                   std::uint32_t ordinal) {
  T& made = make<T>(handle, &get<Context>(context));
  made.context = &get<Context>(context);
  made.device = &get<Device>(device);
  made.ordinal = ordinal;
  require(ordinal < made.device->model.queue_groups.size(), "ordinals", "there is no such group");
  return made;
}

template <class T, class Handle>
T& make_with_engine(Handle* handle, ze_context_handle_t context, ze_device_handle_t device,
                    const ze_command_queue_desc_t& description) {
  T& made = make_on_ordinal<T>(handle, context, device, description.ordinal);
  require(description.index == 0, "ordinals", "the index must be zero");
  state().last_queue = description;
  made.engine = std::make_unique<Engine>(*made.context, *made.device, description);
  return made;
}

template <class T>
void destroy_with_engine(const void* handle) {
  T& object = get<T>(handle);
  require(!object.engine || object.engine->is_idle(), "freeing", "its commands have not ended");
  object.engine.reset();
  destroy(object);
}

void set_order(List& list, bool in_order) {
  require(!in_order || profile().version >= ZE_API_VERSION_1_7, "versions",
          "the driver has no in-order lists");
  list.is_in_order = in_order;
}

void create_immediate(ze_context_handle_t context, ze_device_handle_t device,
                      const ze_command_queue_desc_t* description,
                      ze_command_list_handle_t* handle) {
  set_order(make_with_engine<List>(handle, context, device, *description),
            (description->flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER) != 0);
}

void create_list(ze_context_handle_t context, ze_device_handle_t device,
                 const ze_command_list_desc_t* description, ze_command_list_handle_t* handle) {
  List& list =
      make_on_ordinal<List>(handle, context, device, description->commandQueueGroupOrdinal);
  set_order(list, (description->flags & ZE_COMMAND_LIST_FLAG_IN_ORDER) != 0);
  list.is_mutable = extension<ze_mutable_command_list_exp_desc_t>(
      description->pNext, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC);
  require(!list.is_mutable || profile().has_mutable_lists(), "versions",
          "the device has no mutable lists");
}

void close_list(ze_command_list_handle_t handle) {
  List& list = get<List>(handle);
  const Exclusive exclusive(list);
  list.is_closed = !list.engine;
}

void reset_list(ze_command_list_handle_t handle) {
  List& list = get<List>(handle);
  const Exclusive exclusive(list);
  require(list.engine ? list.engine->is_idle() : list.pending_uses == 0, "lists", "it is running");
  list.commands.clear();
  list.mutable_launches.clear();
  list.held_patterns = 0;
  list.is_closed = false;
}

ze_result_t synchronize_list(ze_command_list_handle_t handle, std::uint64_t timeout) {
  require(profile().version >= ZE_API_VERSION_1_6, "versions", "the driver is too old for it");
  List& list = get<List>(handle);
  require(list.engine != nullptr, "lists", "it is not an immediate list");
  const ze_result_t result = list.engine->synchronize(timeout);
  if (result == ZE_RESULT_SUCCESS) list.held_patterns = 0;
  return result;
}

void create_queue(ze_context_handle_t context, ze_device_handle_t device,
                  const ze_command_queue_desc_t* description, ze_command_queue_handle_t* handle) {
  require((description->flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER) == 0, "lists",
          "that flag is for immediate lists");
  make_with_engine<Queue>(handle, context, device, *description);
}

/// `queue` is a command queue or an immediate list.
void submit_list(const auto& queue, const std::shared_ptr<List>& list, Command& end) {
  require(!list->engine && list->is_closed, "lists", "it is immediate, or not closed");
  require(list->pending_uses == 0, "lists", "it is still running");
  require(list->context == queue.context, "contexts", "the list is another context's");
  require(list->ordinal == queue.ordinal && list->device->contains(*queue.device), "ordinals",
          "the list was made for another group or device");
  for (const Command& command : list->commands) {
    for (const auto& used : command.uses) share<Object>(used.get());  // It must still exist.
    queue.engine->submit(command);
  }
  end.uses.push_back(list);
}

ze_result_t execute(ze_command_queue_handle_t handle, std::uint32_t count,
                    ze_command_list_handle_t* lists, ze_fence_handle_t fence_handle) {
  const Queue& queue = get<Queue>(handle);
  if (queue.context->is_lost()) return ZE_RESULT_ERROR_DEVICE_LOST;
  Command end{.follows_earlier = true, .flushes = true};
  for (std::uint32_t i = 0; i < count; ++i) submit_list(queue, share<List>(lists[i]), end);
  if (fence_handle != nullptr) {
    const std::shared_ptr<Fence> fence = share<Fence>(fence_handle);
    require(fence->parent == &queue, "fences", "the fence is another queue's");
    require(!fence->has_happened && fence->pending_uses == 0, "fences", "it was not reset");
    end.uses.push_back(fence);
    end.action = [fence] { fence->has_happened = true; };
  }
  queue.engine->submit(end);
  return queue.engine->end_submission();
}

/// As in Intel's driver, an in-order list orders the whole of the lists with its other commands.
ze_result_t append_lists(ze_command_list_handle_t handle, std::uint32_t count,
                         ze_command_list_handle_t* lists, ze_event_handle_t signal,
                         std::uint32_t wait_count, ze_event_handle_t* waits) {
  List& immediate = get<List>(handle);
  const Exclusive exclusive(immediate);
  require(immediate.engine != nullptr, "lists", "it is not an immediate list");
  if (const ze_result_t result =
          append(immediate, {.precedes_later = true}, {.wait_count = wait_count, .waits = waits}))
    return result;
  Command end{.follows_earlier = true};
  for (std::uint32_t i = 0; i < count; ++i) submit_list(immediate, share<List>(lists[i]), end);
  return append(immediate, std::move(end), {.signal = signal});
}

ze_result_t synchronize_queue(ze_command_queue_handle_t queue, std::uint64_t timeout) {
  return get<Queue>(queue).engine->synchronize(timeout);
}

void create_fence(ze_command_queue_handle_t queue, const ze_fence_desc_t* description,
                  ze_fence_handle_t* fence) {
  make<Fence>(fence, &get<Queue>(queue)).has_happened =
      (description->flags & ZE_FENCE_FLAG_SIGNALED) != 0;
}

void destroy_fence(ze_fence_handle_t fence) { destroy(get<Fence>(fence)); }

void reset_fence(ze_fence_handle_t handle) {
  Fence& fence = get<Fence>(handle);
  require(fence.pending_uses == 0, "fences", "its lists have not ended");
  fence.has_happened = false;
}

ze_result_t synchronize_fence(ze_fence_handle_t handle, std::uint64_t timeout) {
  const Fence& fence = get<Fence>(handle);
  return host_wait(*static_cast<Queue*>(fence.parent)->context, timeout,
                   [&] { return fence.has_happened; });
}

ze_result_t query_fence(ze_fence_handle_t fence) { return synchronize_fence(fence, 0); }

std::shared_ptr<Event> event_for(const List& list, ze_event_handle_t handle) {
  std::shared_ptr<Event> event = share<Event>(handle);
  require(event->context == list.context, "contexts", "the event is another context's");
  const auto serves = [&](const Device* device) { return device->contains(*list.device); };
  require(event->devices.empty() || std::ranges::any_of(event->devices, serves), "contexts",
          "the event's pool was not made for this device");
  return event;
}

}  // namespace

void add_appending_of_lists(ze_command_list_exp_dditable_t& table) {
  table.pfnImmediateAppendCommandListsExp =
      entry<"zeCommandListImmediateAppendCommandListsExp", append_lists>;
}

ze_result_t append(List& list, Command command, const Events& events) {
  if (list.context->is_lost()) return ZE_RESULT_ERROR_DEVICE_LOST;
  require(!list.is_closed, "lists", "it is closed");
  for (std::uint32_t i = 0; i < events.wait_count; ++i) {
    command.waits.push_back(event_for(list, events.waits[i]));
  }
  if (events.signal != nullptr) {
    command.signals = event_for(list, events.signal);
    require(!command.signals->is_counter_based || list.is_in_order, "counter events",
            "only an in-order list can signal one");
    if (list.engine) command.signals->signaller = &list;
  }
  if (list.is_in_order) command.follows_earlier = command.precedes_later = true;
  if (!list.engine) {
    list.commands.push_back(std::move(command));
    return ZE_RESULT_SUCCESS;
  }
  list.engine->submit(command);
  return list.engine->end_submission();
}

}  // namespace tideline::test_driver

using namespace tideline::test_driver;

ze_result_t zeGetCommandListProcAddrTable(ze_api_version_t version,
                                          ze_command_list_dditable_t* table) {
  table->pfnCreate = entry<"zeCommandListCreate", create_list>;
  table->pfnCreateImmediate = entry<"zeCommandListCreateImmediate", create_immediate>;
  table->pfnDestroy = entry<"zeCommandListDestroy", destroy_with_engine<List>>;
  table->pfnClose = entry<"zeCommandListClose", close_list>;
  table->pfnReset = entry<"zeCommandListReset", reset_list>;
  if (version >= ZE_API_VERSION_1_6) {
    table->pfnHostSynchronize = entry<"zeCommandListHostSynchronize", synchronize_list>;
  }
  add_commands(*table);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetCommandQueueProcAddrTable(ze_api_version_t, ze_command_queue_dditable_t* table) {
  table->pfnCreate = entry<"zeCommandQueueCreate", create_queue>;
  table->pfnDestroy = entry<"zeCommandQueueDestroy", destroy_with_engine<Queue>>;
  table->pfnExecuteCommandLists = entry<"zeCommandQueueExecuteCommandLists", execute>;
  table->pfnSynchronize = entry<"zeCommandQueueSynchronize", synchronize_queue>;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetFenceProcAddrTable(ze_api_version_t, ze_fence_dditable_t* table) {
  table->pfnCreate = entry<"zeFenceCreate", create_fence>;
  table->pfnDestroy = entry<"zeFenceDestroy", destroy_fence>;
  table->pfnReset = entry<"zeFenceReset", reset_fence>;
  table->pfnHostSynchronize = entry<"zeFenceHostSynchronize", synchronize_fence>;
  table->pfnQueryStatus = entry<"zeFenceQueryStatus", query_fence>;
  return ZE_RESULT_SUCCESS;
}
