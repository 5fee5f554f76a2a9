// The calls that append a command to a list.

#include <bit>
#include <cstring>

#include "tests/level_zero_driver/lists.h"
#include "tests/level_zero_driver/memory.h"
#include "tests/level_zero_driver/modules.h"

namespace tideline::test_driver {
namespace {

constexpr std::size_t kMostHeldPatterns = 5000;

Reach read(const List& list, Command& command, const void* address, std::size_t bytes) {
  Reach memory = reach(*list.context, *list.device, address, bytes);
  if (memory.allocation) command.uses.push_back(memory.allocation);
  return memory;
}

Reach write(const List& list, Command& command, const void* address, std::size_t bytes) {
  Reach memory = read(list, command, address, bytes);
  command.writes.for_devices = true;
  command.writes.for_host |= !memory.is_device_memory();
  return memory;
}

struct Rows {
  const void* first;
  std::size_t pitch;
};

ze_result_t copy_rows(ze_command_list_handle_t handle, Rows to, Rows from, std::size_t width,
                      std::size_t rows, const Events& events) {
  List& list = get<List>(handle);
  const Exclusive exclusive(list);
  require(width != 0 && rows != 0, "bounds", "the copy is empty");
  const auto* read_at = static_cast<const std::byte*>(from.first);
  const auto* written_at = static_cast<const std::byte*>(to.first);
  require(read_at + width <= written_at || written_at + width <= read_at, "bounds",
          "the source and the destination overlap");
  Command command;
  const Reach source = read(list, command, from.first, (rows - 1) * from.pitch + width);
  const Reach target = write(list, command, to.first, (rows - 1) * to.pitch + width);
  const bool corrupts = profile().peers == Peers::kCorrupt && source.is_device_memory() &&
                        target.is_device_memory() &&
                        source.allocation->device->index != target.allocation->device->index;
  command.action = [=] {
    const Unlocked unlocked;
    for (std::size_t row = 0; row < rows; ++row) {
      std::memcpy(target.contents + row * to.pitch, source.contents + row * from.pitch, width);
    }
    if (corrupts) target.contents[width / 2] ^= std::byte{0x10};
  };
  return append(list, std::move(command), events);
}

/// Whether Intel's driver would take part in a linear copy of an immediate list with the CPU.
bool is_copied_by_host(const List& list, const void* to, const void* from, std::size_t bytes) {
  const Reach source = reach(*list.context, *list.device, from, bytes);
  const Reach target = reach(*list.context, *list.device, to, bytes);
  if (!source.allocation || !target.allocation) return source.allocation || target.allocation;
  if (source.is_device_memory() == target.is_device_memory()) return false;
  return bytes <= (target.is_device_memory() ? 50 << 10 : 128);
}

ze_result_t copy(ze_command_list_handle_t list, void* to, const void* from, std::size_t bytes,
                 ze_event_handle_t signal, std::uint32_t count, ze_event_handle_t* waits) {
  if (const List& target = get<List>(list);
      target.engine && is_copied_by_host(target, to, from, bytes)) {
    require(!state().paused, "blocking", "this copy waits for the device, which is paused");
    const ze_result_t result = target.engine->synchronize(UINT64_MAX);
    if (result != ZE_RESULT_SUCCESS) return result;
  }
  return copy_rows(list, {to, 0}, {from, 0}, bytes, 1, {signal, count, waits});
}

ze_result_t copy_region(ze_command_list_handle_t list, void* to, const ze_copy_region_t* to_region,
                        std::uint32_t to_pitch, std::uint32_t, const void* from,
                        const ze_copy_region_t* from_region, std::uint32_t from_pitch,
                        std::uint32_t, ze_event_handle_t signal, std::uint32_t count,
                        ze_event_handle_t* waits) {
  if (to_region->depth > 1) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  constexpr std::uint32_t kLongestEnginePitch = 256 << 10;
  require(get<List>(list).device->computes(get<List>(list).ordinal) ||
              std::max(to_pitch, from_pitch) <= kLongestEnginePitch,
          "bounds", "the pitch is too long for a copy engine");
  require(to_region->width == from_region->width && to_region->height == from_region->height,
          "bounds", "the two regions differ in size");
  const auto rows_of = [](const void* base, const ze_copy_region_t& region, std::size_t pitch) {
    return Rows{static_cast<const std::byte*>(base) + region.originY * pitch + region.originX,
                pitch};
  };
  return copy_rows(list, rows_of(to, *to_region, to_pitch), rows_of(from, *from_region, from_pitch),
                   to_region->width, to_region->height, {signal, count, waits});
}

/// The command reads the pattern when it runs: the specification does not promise a copy.
ze_result_t fill(ze_command_list_handle_t handle, void* to, const void* pattern, std::size_t size,
                 std::size_t bytes, ze_event_handle_t signal, std::uint32_t count,
                 ze_event_handle_t* waits) {
  List& list = get<List>(handle);
  const Exclusive exclusive(list);
  require(std::has_single_bit(size) && size <= list.device->max_fill_pattern(list.ordinal), "fills",
          "the pattern's size is not a power of two within the group's limit");
  require(bytes != 0 && (bytes | reinterpret_cast<std::uintptr_t>(to)) % size == 0, "fills",
          "the pattern's size does not divide the address and the length");
  if (list.engine && size > 1) {
    require(++list.held_patterns <= kMostHeldPatterns, "leaks",
            "the list holds the patterns of its fills until it is synchronized");
  }
  Command command;
  command.action = [=, first = write(list, command, to, bytes).contents] {
    const Unlocked unlocked;
    std::memcpy(first, pattern, size);
    for (std::size_t done = size; done < bytes; done *= 2) {
      std::memcpy(first + done, first, std::min(done, bytes - done));
    }
  };
  return append(list, std::move(command), {signal, count, waits});
}

ze_result_t launch(ze_command_list_handle_t handle, ze_kernel_handle_t kernel_handle,
                   const ze_group_count_t* groups, ze_event_handle_t signal, std::uint32_t count,
                   ze_event_handle_t* waits) {
  List& list = get<List>(handle);
  const Exclusive exclusive(list);
  const std::shared_ptr<Kernel> kernel = share<Kernel>(kernel_handle);
  const Module& module = kernel->module();
  require(!kernel->is_in_call, "threads", "another thread is changing the kernel");
  require(list.device->computes(list.ordinal), "ordinals", "a kernel needs a compute group");
  require(module.parent == list.context, "contexts", "the kernel is another context's");
  require(module.device->contains(*list.device), "modules", "it was built for another device");

  const Launch state = kernel->next_launch(*groups);
  if (!list.mutable_launches.empty() && !list.mutable_launches.back().kernel) {
    MutableLaunch& entry = list.mutable_launches.back();
    entry = {entry.mutations, list.commands.size(), kernel, state};
  }
  return append(list, launch_command(list, kernel, state), {signal, count, waits});
}

ze_result_t write_timestamp(ze_command_list_handle_t handle, std::uint64_t* to,
                            ze_event_handle_t signal, std::uint32_t count,
                            ze_event_handle_t* waits) {
  List& list = get<List>(handle);
  const Exclusive exclusive(list);
  Command command;
  const Reach target = write(list, command, to, sizeof(*to));
  require(target.allocation != nullptr, "contexts", "the memory is not of this context");
  command.action = [target] { *reinterpret_cast<std::uint64_t*>(target.contents) = read_clock(); };
  return append(list, std::move(command), {signal, count, waits});
}

ze_result_t append_empty(ze_command_list_handle_t handle, Command command, const Events& events) {
  List& list = get<List>(handle);
  const Exclusive exclusive(list);
  return append(list, std::move(command), events);
}

ze_result_t barrier(ze_command_list_handle_t list, ze_event_handle_t signal, std::uint32_t count,
                    ze_event_handle_t* waits) {
  // A barrier that has events to wait for does not wait for earlier commands.
  return append_empty(list, {.follows_earlier = count == 0, .precedes_later = true},
                      {signal, count, waits});
}

ze_result_t signal_event(ze_command_list_handle_t list, ze_event_handle_t event) {
  return append_empty(list, {}, {event});
}

ze_result_t wait_on_events(ze_command_list_handle_t list, std::uint32_t count,
                           ze_event_handle_t* events) {
  return append_empty(list, {.precedes_later = true}, {nullptr, count, events});
}

}  // namespace

Command launch_command(const List& list, const std::shared_ptr<Kernel>& kernel, Launch launch) {
  Command command{.uses = {kernel}};
  for (Argument& argument : launch.arguments) {
    const void* pointer = argument.pointer();
    if (pointer == nullptr) continue;
    const Reach memory = write(list, command, pointer, 0);
    require(memory.allocation != nullptr, "contexts", "a kernel got memory not of its context");
    require(memory.allocation->bytes <= std::size_t{1} << 32 || kernel->module().has_wide_offsets,
            "4 GiB", "the module was not built for a buffer this large");
    argument.bytes.assign(reinterpret_cast<const char*>(&memory.contents), sizeof(pointer));
  }
  const bool indirect = (kernel->indirect_access & ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE) != 0;
  command.action = [context = list.context, device = list.device, code = kernel->code, indirect,
                    launch = std::move(launch)] {
    const KernelAccess access(*context, *device, indirect);
    const Unlocked unlocked;
    code->run(launch);
  };
  return command;
}

void add_commands(ze_command_list_dditable_t& table) {
  table.pfnAppendMemoryCopy = entry<"zeCommandListAppendMemoryCopy", copy>;
  table.pfnAppendMemoryCopyRegion = entry<"zeCommandListAppendMemoryCopyRegion", copy_region>;
  table.pfnAppendMemoryFill = entry<"zeCommandListAppendMemoryFill", fill>;
  table.pfnAppendLaunchKernel = entry<"zeCommandListAppendLaunchKernel", launch>;
  table.pfnAppendWriteGlobalTimestamp =
      entry<"zeCommandListAppendWriteGlobalTimestamp", write_timestamp>;
  table.pfnAppendBarrier = entry<"zeCommandListAppendBarrier", barrier>;
  table.pfnAppendSignalEvent = entry<"zeCommandListAppendSignalEvent", signal_event>;
  table.pfnAppendWaitOnEvents = entry<"zeCommandListAppendWaitOnEvents", wait_on_events>;
}

}  // namespace tideline::test_driver
