#include "devices/backends/level_zero/launch_updates.h"

#include <span>
#include <tuple>

#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {

std::uint64_t LaunchUpdates::reserve_id(ze_command_list_handle_t list) {
  auto description =
      typed<ze_mutable_command_id_exp_desc_t>(ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_ID_EXP_DESC);
  description.flags = kLaunchMutations;
  std::uint64_t id = 0;
  TIDELINE_ZE_CALL(zeCommandListGetNextCommandIdExp, list, &description, &id);
  return id;
}

template <class Descriptor>
Descriptor& LaunchUpdates::chain(std::deque<Descriptor>& kept, ze_structure_type_t type,
                                 std::uint64_t id) {
  Descriptor& descriptor = kept.emplace_back(typed<Descriptor>(type));
  descriptor.commandId = id;
  *tail_ = &descriptor;
  tail_ = &descriptor.pNext;
  return descriptor;
}

void LaunchUpdates::add(std::uint64_t id, const LaunchCommand& before, const LaunchCommand& after) {
  const std::span<const ArgumentSlot> slots = after.function->slots();
  for (std::uint32_t index = 0; index < slots.size(); ++index) {
    if (slots[index].is_equal_in(before.arguments.data(), after.arguments.data())) continue;
    auto& argument = chain(arguments_, ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC, id);
    argument.argIndex = index;
    std::tie(argument.argSize, argument.pArgValue) = slots[index].read(after.arguments.data());
  }
  if (before.grid.group_size != after.grid.group_size) {
    auto& size = chain(sizes_, ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC, id);
    const auto [x, y, z] = to_native(after.grid.group_size);
    size.groupSizeX = x;
    size.groupSizeY = y;
    size.groupSizeZ = z;
  }
  if (before.grid.groups != after.grid.groups) {
    chain(counts_, ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC, id).pGroupCount =
        &count_values_.emplace_back(to_native(after.grid.groups));
  }
}

void LaunchUpdates::apply_to(ze_command_list_handle_t list) const {
  if (head_.pNext == nullptr) return;
  TIDELINE_ZE_CALL(zeCommandListUpdateMutableCommandsExp, list, &head_);
  TIDELINE_ZE_CALL(zeCommandListClose, list);
}

}  // namespace tideline::level_zero
