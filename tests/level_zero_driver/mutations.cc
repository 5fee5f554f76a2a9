// The calls that change the launches of a mutable list.

#include "tests/level_zero_driver/lists.h"

namespace tideline::test_driver {
namespace {

List& mutable_list(ze_command_list_handle_t handle) {
  List& list = get<List>(handle);
  require(list.is_mutable, "mutable lists", "the list was not made as a mutable one");
  return list;
}

void reserve_command_id(ze_command_list_handle_t handle,
                        const ze_mutable_command_id_exp_desc_t* description, std::uint64_t* id) {
  List& list = mutable_list(handle);
  const Exclusive exclusive(list);
  require(!list.is_closed, "lists", "it is closed");
  require((description->flags & ~kMutations) == 0, "mutable lists",
          "the device cannot change that");
  list.mutable_launches.push_back({description->flags != 0 ? description->flags : kMutations});
  *id = list.mutable_launches.size();
}

/// Calls `change(descriptor, target)` for the launch that `link` names, and makes its command anew.
template <class Descriptor, class Change>
void mutate(List& list, const ze_base_desc_t* link, ze_mutable_command_exp_flags_t mutation,
            Change change) {
  const auto& descriptor = *reinterpret_cast<const Descriptor*>(link);
  const std::uint64_t index = descriptor.commandId - 1;
  require(index < list.mutable_launches.size() && list.mutable_launches[index].kernel,
          "mutable lists", "no launch has that id");
  MutableLaunch& target = list.mutable_launches[index];
  require((target.mutations & mutation) != 0, "mutable lists",
          "the id was not made for that change");
  change(descriptor, target);
  Command changed = launch_command(list, target.kernel, target.launch);
  Command& command = list.commands[target.index];
  command.action = std::move(changed.action);
  command.uses = std::move(changed.uses);
  command.writes = changed.writes;
}

ze_result_t update_commands(ze_command_list_handle_t handle,
                            const ze_mutable_commands_exp_desc_t* description) {
  List& list = mutable_list(handle);
  const Exclusive exclusive(list);
  require(list.pending_uses == 0, "lists", "it is running");
  list.is_closed = false;
  for (const auto* link = static_cast<const ze_base_desc_t*>(description->pNext); link != nullptr;
       link = static_cast<const ze_base_desc_t*>(link->pNext)) {
    switch (link->stype) {
      case ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC:
        mutate<ze_mutable_kernel_argument_exp_desc_t>(
            list, link, ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS,
            [](const auto& argument, MutableLaunch& target) {
              target.kernel->set_argument(target.launch.arguments, argument.argIndex,
                                          argument.argSize, argument.pArgValue);
            });
        break;
      case ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC:
        mutate<ze_mutable_group_count_exp_desc_t>(
            list, link, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT,
            [](const auto& count, MutableLaunch& target) {
              const auto [x, y, z] = *count.pGroupCount;
              target.launch.groups = {x, y, z};
              require(target.launch.groups.count() != 0, "arguments", "there are no groups");
            });
        break;
      case ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC:
        mutate<ze_mutable_group_size_exp_desc_t>(
            list, link, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE,
            [](const auto& size, MutableLaunch& target) {
              target.launch.group_size = {size.groupSizeX, size.groupSizeY, size.groupSizeZ};
            });
        break;
      default:
        return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    }
  }
  return ZE_RESULT_SUCCESS;
}

}  // namespace
}  // namespace tideline::test_driver

using namespace tideline::test_driver;

ze_result_t zeGetCommandListExpProcAddrTable(ze_api_version_t version,
                                             ze_command_list_exp_dditable_t* table) {
  if (version < ZE_API_VERSION_1_9) return ZE_RESULT_SUCCESS;
  table->pfnGetNextCommandIdExp = entry<"zeCommandListGetNextCommandIdExp", reserve_command_id>;
  table->pfnUpdateMutableCommandsExp =
      entry<"zeCommandListUpdateMutableCommandsExp", update_commands>;
  add_appending_of_lists(*table);
  return ZE_RESULT_SUCCESS;
}
