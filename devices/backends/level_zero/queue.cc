#include "devices/backends/level_zero/queue.h"

#include <algorithm>
#include <cstdint>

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

/// A region's sizes and offsets have 32 bits, so a larger copy goes in bands of rows.
void append_copy(ze_command_list_handle_t list, const StridedCopy& copy, bool by_rows) {
  const std::size_t pitch = std::max({copy.from_pitch, copy.to_pitch, copy.width});
  const std::size_t band = by_rows ? 1 : std::max<std::size_t>(UINT32_MAX / pitch, 1);
  for (std::size_t row = 0; row < copy.rows; row += band) {
    const std::size_t rows = std::min(band, copy.rows - row);
    const auto* from = static_cast<const std::byte*>(copy.from) + row * copy.from_pitch;
    auto* to = static_cast<std::byte*>(copy.to) + row * copy.to_pitch;
    if (rows == 1) {
      TIDELINE_ZE_CALL(zeCommandListAppendMemoryCopy, list, to, from, copy.width, nullptr, 0,
                       nullptr);
      continue;
    }
    ze_copy_region_t region = {};
    region.width = static_cast<std::uint32_t>(copy.width);
    region.height = static_cast<std::uint32_t>(rows);
    TIDELINE_ZE_CALL(zeCommandListAppendMemoryCopyRegion, list, to, &region,
                     static_cast<std::uint32_t>(copy.to_pitch), 0, from, &region,
                     static_cast<std::uint32_t>(copy.from_pitch), 0, nullptr, 0, nullptr);
  }
}

void append_fill(ze_command_list_handle_t list, void* to, std::size_t bytes,
                 std::span<const std::byte> pattern, FillPatterns& kept) {
  const std::vector<std::byte>& copy = kept.emplace_back(pattern.begin(), pattern.end());
  TIDELINE_ZE_CALL(zeCommandListAppendMemoryFill, list, to, copy.data(), copy.size(), bytes,
                   nullptr, 0, nullptr);
}

OwnedCommandQueue Queue::Setup::create_command_queue() const {
  const ze_command_queue_desc_t queue = description();
  return TIDELINE_ZE_CREATE(OwnedCommandQueue, zeCommandQueueCreate, context->handle(),
                            hardware.handle, &queue);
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
      timestamps_(std::make_shared<TimestampStore>(setup.context, setup.hardware.clock)) {}

ze_command_list_handle_t Queue::next() {
  ze_command_list_handle_t open = list();
  if (needs_barrier_) TIDELINE_ZE_CALL(zeCommandListAppendBarrier, open, nullptr, 0, nullptr);
  needs_barrier_ = barriers_keep_order_;
  return open;
}

void Queue::launch(const backend::Function& function, const Grid& grid,
                   std::span<const std::byte> arguments) {
  static_cast<const Function&>(function).append_to(next(), grid, arguments);
}

bool Queue::check_side(const void* first, std::size_t pitch, const StridedCopy& copy) {
  const std::optional<AllocationMap::Block> block = setup_.context->allocations().find(first);
  if (block && block->device != nullptr && block->device != setup_.hardware.handle) {
    const auto [known, is_new] = can_reach_.try_emplace(block->device);
    if (is_new) known->second = can_access(setup_.hardware.handle, block->device);
    if (!known->second) {
      throw_invalid(
          "a copy was given memory of a device that its queue cannot access; copy through the "
          "host, or use buffers, which Tideline moves");
    }
  }
  // For a region on a copy engine, Intel's driver aborts on a long pitch, and keeps only 32 bits of
  // an offset within a block.
  constexpr std::size_t kLongestPitch = 256 << 10;
  const std::size_t offset = block ? static_cast<const std::byte*>(first) - block->start : 0;
  return setup_.group.computes ||
         (pitch <= kLongestPitch && offset + copy.rows * pitch <= UINT32_MAX);
}

void Queue::copy(const StridedCopy& copy) {
  const bool from_fits = check_side(copy.from, copy.from_pitch, copy);
  const bool to_fits = check_side(copy.to, copy.to_pitch, copy);
  append_copy(next(), copy, /*by_rows=*/!from_fits || !to_fits);
}

void Queue::fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) {
  append_fill(next(), to, bytes, pattern, patterns_);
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

const std::shared_ptr<CommandQueue>& Queue::replay_queue() {
  if (!replay_queue_) {
    replay_queue_ = std::make_shared<CommandQueue>(setup_.context, setup_.create_command_queue());
  }
  return replay_queue_;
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
