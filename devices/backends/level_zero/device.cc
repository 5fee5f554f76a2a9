#include "devices/backends/level_zero/device.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/thread_start_scope.h"
#include "devices/backends/level_zero/batched_queue.h"
#include "devices/backends/level_zero/immediate_queue.h"
#include "devices/backends/level_zero/kernels/functions.h"
#include "devices/backends/level_zero/loader/status.h"
#include "devices/backends/level_zero/recording.h"

namespace tideline::level_zero {
namespace {

/// Drivers refuse or ignore an alignment above their page size.
constexpr std::size_t kLargestDriverAlignment = 4096;

/// A device can wait for a counter-based event only if it can reach the device that signals it.
bool can_signal_counter_events(const InstalledDriver& driver, ze_device_handle_t device) {
  return driver.features.has_counter_events() &&
         std::ranges::all_of(driver.devices, [&](const Hardware& waiter) {
           return !waiter.properties.problem.empty() || can_access(waiter.handle, device);
         });
}

void free_block(Context& context, void* block) noexcept {
  api().zeMemFree(context.handle(), context.allocations().remove(block));
}

}  // namespace

Device::Device(std::shared_ptr<Context> context, const Hardware& hardware)
    : context_(std::move(context)),
      hardware_(hardware),
      key_(context_->key_of(hardware_.handle)),
      counter_events_(can_signal_counter_events(context_->driver(), hardware_.handle)) {}

bool Device::enable_access(backend::Device& peer) {
  return can_access(hardware_.handle, static_cast<Device&>(peer).hardware_.handle);
}

void* Device::allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) {
  const DeviceProperties& device = properties();
  if (kind == MemoryKind::kShared && !device.shared_memory) {
    raise(ErrorCode::kUnavailable, "{} has no shared memory", device.name);
  }
  const std::size_t slack = alignment > kLargestDriverAlignment ? alignment : 0;
  // The device's limit need not apply to host memory, if the driver has relaxed limits.
  const bool is_unlimited = kind == MemoryKind::kHost && context_->features().has_relaxed_limits;
  const std::size_t limit = is_unlimited ? PTRDIFF_MAX : device.max_allocation;
  if (bytes > limit || slack > limit - bytes) {
    raise(ErrorCode::kOutOfMemory, "cannot allocate {} bytes on {}: its limit for one block is {}",
          bytes, device.name, limit);
  }
  auto* start = static_cast<std::byte*>(
      allocate_from_driver(bytes + slack, std::min(alignment, kLargestDriverAlignment), kind));
  context_->allocations().add(
      {start, bytes + slack, kind == MemoryKind::kDevice ? hardware_.handle : nullptr});
  return start + (-reinterpret_cast<std::uintptr_t>(start) & (alignment - 1));
}

void* Device::allocate_from_driver(std::size_t bytes, std::size_t alignment,
                                   MemoryKind kind) const {
  auto relaxed = typed<ze_relaxed_allocation_limits_exp_desc_t>(
      ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC);
  relaxed.flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
  auto on_device = typed<ze_device_mem_alloc_desc_t>(ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  auto on_host = typed<ze_host_mem_alloc_desc_t>(ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  if (bytes > hardware_.max_plain_allocation) {
    (kind == MemoryKind::kHost ? on_host.pNext : on_device.pNext) = &relaxed;
  }

  ze_context_handle_t context = context_->handle();
  void* block = nullptr;
  try {
    if (kind == MemoryKind::kDevice) {
      TIDELINE_ZE_CALL(zeMemAllocDevice, context, &on_device, bytes, alignment, hardware_.handle,
                       &block);
    } else if (kind == MemoryKind::kHost) {
      TIDELINE_ZE_CALL(zeMemAllocHost, context, &on_host, bytes, alignment, &block);
    } else {
      TIDELINE_ZE_CALL(zeMemAllocShared, context, &on_device, &on_host, bytes, alignment,
                       hardware_.handle, &block);
    }
  } catch (const Error& error) {
    raise(error.code(), "cannot allocate {} bytes on {}: {}", bytes, properties().name,
          error.what());
  }
  return block;
}

void Device::deallocate(void* block, MemoryKind) noexcept { free_block(*context_, block); }

std::shared_ptr<void> Device::map_host_memory(void* pages, std::size_t bytes) {
  if (!context_->features().maps_system_memory) return nullptr;
  auto system = typed<ze_external_memmap_sysmem_ext_desc_t>(
      ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC);
  system.pSystemMemory = pages;
  system.size = bytes;
  auto description = typed<ze_host_mem_alloc_desc_t>(ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  description.pNext = &system;
  void* block = nullptr;
  const ze_result_t result =
      api().zeMemAllocHost(context_->handle(), &description, bytes, 0, &block);
  if (result != ZE_RESULT_SUCCESS) {
    log(LogLevel::kInfo,
        "{} takes {} bytes of host memory for pageable memory: zeMemAllocHost failed with {}",
        properties().name, bytes, to_string(result));
    return nullptr;
  }
  // The specification promises that the block has the address of the pages.
  context_->allocations().add({static_cast<std::byte*>(block), bytes, nullptr});
  return {block, [context = context_](void* mapped) { free_block(*context, mapped); }};
}

// An integrated GPU computes in the host's memory, which the transfers within a piece know nothing
// of.
bool Device::can_replay_for(backend::Device& peer) {
  return !properties().integrated && !peer.properties().integrated;
}

std::unique_ptr<backend::Queue> Device::create_queue(const QueueOptions& options) {
  const QueueGroup& group = options.kind == QueueKind::kCopy && hardware_.copy_group
                                ? *hardware_.copy_group
                                : hardware_.compute();
  const ThreadStartScope scope;
  const Queue::Setup setup{context_, hardware_, group, options};
  if (options.batched) return std::make_unique<BatchedQueue>(setup);
  return std::make_unique<ImmediateQueue>(setup, counter_events_);
}

std::unique_ptr<backend::Recording> Device::create_recording(const ReplayOptions&) {
  return std::make_unique<Recording>(
      context_, [&own = hardware_](const backend::Device* peer) -> const Hardware& {
        return peer != nullptr ? static_cast<const Device*>(peer)->hardware_ : own;
      });
}

std::optional<backend::Functions> Device::load(const Image& image, bool checks_bounds) {
  return load_functions(context_, hardware_, image, checks_bounds);
}

}  // namespace tideline::level_zero
