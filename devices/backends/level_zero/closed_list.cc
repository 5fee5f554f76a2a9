#include "devices/backends/level_zero/closed_list.h"

#include <utility>
#include <variant>

#include "base/logging.h"
#include "devices/backends/level_zero/copies.h"
#include "devices/backends/level_zero/launch_updates.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {

bool ClosedList::update(const GraphCommands& commands) {
  LaunchUpdates updates;
  for (Written& written : written_) {
    if (written.commands == commands[written.task]) continue;
    const TaskCommands& before = *written.commands;
    const TaskCommands& after = *commands[written.task];
    if (!is_mutable_ || before.size() != after.size()) return false;
    for (std::size_t index = 0, id = written.first_id; index < after.size(); ++index) {
      const auto* from = std::get_if<LaunchCommand>(&before[index]);
      const auto* to = std::get_if<LaunchCommand>(&after[index]);
      // Only launches can change, and a fill would go on reading its old copy of the pattern.
      if (from != nullptr && to != nullptr && from->function == to->function) {
        updates.add(launch_ids_[id++], *from, *to);
      } else if (before[index] != after[index] ||
                 std::holds_alternative<FillCommand>(after[index])) {
        return false;
      }
    }
    written.commands = commands[written.task];
  }
  try {
    updates.apply_to(list_.get());
  } catch (const Error& error) {
    log(LogLevel::kInfo, "a Level Zero list is recorded again: {}", error.what());
    return false;
  }
  return true;
}

void ClosedList::record(const GraphCommands& commands, bool may_change) {
  open(may_change && hardware().has_mutable_lists);
  ze_command_list_handle_t list = list_.get();
  const auto wait_for = [&](const Event& event) {
    ze_event_handle_t handle = event.handle();
    TIDELINE_ZE_CALL(zeCommandListAppendWaitOnEvents, list, 1, &handle);
  };
  // The list is not in order, so barriers separate the levels, and the commands within a task.
  std::size_t ordered = 0;  // How many commands precede the last barrier.
  const auto order = [&] {
    if (std::exchange(ordered, commands_) != commands_)
      TIDELINE_ZE_CALL(zeCommandListAppendBarrier, list, nullptr, 0, nullptr);
  };

  wait_for(start_);
  for (const ListLayout::Level& level : layout_.levels) {
    order();
    for (const ListLayout::Step& step : level.steps) {
      for (const ListLayout::EventId event : step.waits) wait_for(events_[event]);
      const TaskCommands& task = *commands[step.task];
      written_.push_back({step.task, commands[step.task], launch_ids_.size()});
      for (const Command& command : task) {
        if (&command != task.data()) order();
        append(command);
      }
    }
    if (const auto signal = level.signal) {
      events_[*signal].append_to(list);
      ordered = commands_;
    }
  }
  TIDELINE_ZE_CALL(zeCommandListClose, list);
}

void ClosedList::open(bool is_mutable) {
  if (list_ && is_mutable == is_mutable_) {
    TIDELINE_ZE_CALL(zeCommandListReset, list_.get());
  } else {
    const auto mutability =
        typed<ze_mutable_command_list_exp_desc_t>(ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC);
    auto description = typed<ze_command_list_desc_t>(ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
    description.pNext = is_mutable ? &mutability : nullptr;
    description.commandQueueGroupOrdinal = hardware().compute().ordinal;
    list_ = TIDELINE_ZE_CREATE(OwnedList, zeCommandListCreate, context_.handle(), hardware().handle,
                               &description);
    is_mutable_ = is_mutable;
  }
  written_.clear();
  launch_ids_.clear();
  commands_ = 0;
}

void ClosedList::append(const Command& command) {
  ze_command_list_handle_t list = list_.get();
  if (const auto* launch = std::get_if<LaunchCommand>(&command)) {
    if (is_mutable_) launch_ids_.push_back(LaunchUpdates::reserve_id(list));
    launch->function->append_part(list, launch->grid, launch->arguments.data());
  } else if (const auto* fill = std::get_if<FillCommand>(&command)) {
    append_fill(list, fill->to, fill->bytes, fill->pattern);
  } else {
    append_copy(list, std::get<CopyCommand>(command).copy);
  }
  ++commands_;
}

void ClosedList::prepare(const std::shared_ptr<CommandQueue>& queue) {
  if (queue == queue_) return TIDELINE_ZE_CALL(zeFenceReset, fence_.get());
  const auto description = typed<ze_fence_desc_t>(ZE_STRUCTURE_TYPE_FENCE_DESC);
  fence_ = TIDELINE_ZE_CREATE(OwnedFence, zeFenceCreate, queue->handle.get(), &description);
  queue_ = queue;
}

void ClosedList::execute() {
  ze_command_list_handle_t list = list_.get();
  TIDELINE_ZE_CALL(zeCommandQueueExecuteCommandLists, queue_->handle.get(), 1, &list, fence_.get());
}

bool ClosedList::has_ended() const {
  return is_ready(api().zeFenceQueryStatus(fence_.get()), "zeFenceQueryStatus");
}

void ClosedList::await_end() const noexcept {
  api().zeFenceHostSynchronize(fence_.get(), UINT64_MAX);
}

}  // namespace tideline::level_zero
