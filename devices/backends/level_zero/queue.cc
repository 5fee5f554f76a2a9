#include "devices/backends/level_zero/queue.h"

#include "base/errors.h"
#include "base/logging.h"
#include "devices/backends/level_zero/kernels/functions.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

ze_command_queue_priority_t to_native(QueuePriority priority) {
  if (priority == QueuePriority::kLow) return ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_LOW;
  if (priority == QueuePriority::kHigh) return ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH;
  return ZE_COMMAND_QUEUE_PRIORITY_NORMAL;
}

}  // namespace

void append_fill(ze_command_list_handle_t list, void* to, std::size_t bytes,
                 std::span<const std::byte> pattern) {
  TIDELINE_ZE_CALL(zeCommandListAppendMemoryFill, list, to, pattern.data(), pattern.size(), bytes,
                   nullptr, 0, nullptr);
}

OwnedCommandQueue Queue::Setup::create_command_queue() const {
  const ze_command_queue_desc_t queue = description();
  return TIDELINE_ZE_CREATE(OwnedCommandQueue, zeCommandQueueCreate, context->handle(),
                            hardware.handle, &queue);
}

OwnedList Queue::Setup::create_list() const {
  auto list = typed<ze_command_list_desc_t>(ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
  list.commandQueueGroupOrdinal = group.ordinal;
  if (list_is_in_order()) list.flags = ZE_COMMAND_LIST_FLAG_IN_ORDER;
  return TIDELINE_ZE_CREATE(OwnedList, zeCommandListCreate, context->handle(), hardware.handle,
                            &list);
}

ze_command_queue_desc_t Queue::Setup::description() const {
  auto description = typed<ze_command_queue_desc_t>(ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
  description.ordinal = group.ordinal;
  description.mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
  description.priority = to_native(options.priority);
  return description;
}

Queue::Queue(const Setup& setup)
    : setup_(setup),
      barriers_keep_order_(setup.options.in_order && !setup.list_is_in_order()),
      copy_policy_(*setup.context, setup.hardware.handle, setup.group, !setup.options.batched),
      timestamps_(std::make_shared<TimestampStore>(setup.context, setup.hardware.clock)) {}

ze_command_list_handle_t Queue::next(ze_command_list_handle_t open) {
  if (needs_barrier_) TIDELINE_ZE_CALL(zeCommandListAppendBarrier, open, nullptr, 0, nullptr);
  needs_barrier_ = barriers_keep_order_;
  return open;
}

void Queue::launch(const backend::Function& function, const Grid& grid,
                   std::span<const std::byte> arguments) {
  const auto& own = static_cast<const Function&>(function);
  ze_command_list_handle_t open = next(list_for_launch());
  own.for_each_part(grid, arguments, [&](const Grid& part, const std::byte* packed) {
    own.append_part(open, part, packed);
  });
}

void Queue::copy(const StridedCopy& copy) {
  const CopyMethod method = copy_policy_.choose(copy);
  if (method.reads_at_once) drain();
  ze_command_list_handle_t open = next();
  std::unique_lock lock(setup().context->mapping_mutex(), std::defer_lock);
  if (method.maps_pages) lock.lock();
  append_copy(open, copy, method);
}

void Queue::fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) {
  append_fill(next(), to, bytes, patterns_.emplace_back(pattern.begin(), pattern.end()));
}

std::unique_ptr<backend::Event> Queue::record() {
  std::unique_ptr<Event> event = submit(patterns_);
  needs_barrier_ = false;
  return event;
}

void Queue::wait(backend::Event& event) {
  ze_event_handle_t handle = static_cast<Event&>(event).handle();
  TIDELINE_ZE_CALL(zeCommandListAppendWaitOnEvents, list(), 1, &handle);
}

void Queue::barrier() { needs_barrier_ |= !setup_.options.in_order; }

std::unique_ptr<backend::Timestamp> Queue::timestamp() { return timestamps_->append_to(next()); }

const std::shared_ptr<CommandQueue>& Queue::replay_queue(const Hardware& hardware) {
  std::shared_ptr<CommandQueue>& queue = replay_queues_[&hardware];
  if (!queue) {
    const Setup setup{setup_.context, hardware, hardware.compute(), setup_.options};
    queue = std::make_shared<CommandQueue>(setup_.context, setup.create_command_queue());
  }
  return queue;
}

void Queue::quiesce() noexcept {
  setup_.context->note_failure();
  try {
    drain();
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a failed Level Zero queue cannot be drained: {}", error.what());
  }
}

void Queue::with_native(const std::function<void(void* handle)>& function) { function(next()); }

}  // namespace tideline::level_zero
