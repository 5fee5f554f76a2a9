#include "runtime/graph/controlled_task.h"

#include "devices/core/kernel_variants.h"
#include "runtime/submission/checks.h"
#include "scheduler/coherence/buffer_state.h"

namespace tideline {

ControlledTask::ControlledTask(scheduler::Scheduler& scheduler, const detail::TaskSpec& spec)
    : scheduler_(scheduler), spec_(spec) {
  spec_.extras.edit().conditions.clear();
  for (Access& access : spec_.extras.edit().uses) {
    if (access.view.is_snapshot) access.view = take_snapshot(access.view);
  }
}

const detail::View& ControlledTask::take_snapshot(const detail::View& view) {
  check_owner(scheduler_, view);
  const std::size_t columns = view.region.width / view.element_size;
  detail::View copy = create_view(scheduler_, view.region.rows * columns, view.element_size,
                                  {.alignment = view.buffer->directory().alignment(),
                                   .is_zeroed = false,
                                   .is_placeholder = true});
  if (view.is_tile) copy = detail::tile(copy, 0, view.region.rows, columns, columns);
  if (view.window) copy = detail::window(copy, {}, view.window->count);
  Snapshot& snapshot = snapshots_.emplace_back(view, std::move(copy));
  snapshot.first.is_snapshot = false;
  return snapshot.second;
}

std::span<const detail::Argument> ControlledTask::without_snapshots(
    std::span<const detail::Argument> arguments) {
  arguments_.assign(arguments.begin(), arguments.end());
  for (detail::Argument& argument : arguments_) {
    if (argument.view != nullptr && argument.view->is_snapshot)
      argument.view = &take_snapshot(*argument.view);
  }
  return arguments_;
}

detail::ClosureWork ControlledTask::plain(const detail::ClosureWork& work) {
  return {work.type, work.closure, without_snapshots(work.arguments)};
}

detail::LaunchWork ControlledTask::plain(const detail::LaunchWork& work) {
  detail::LaunchWork result = work;
  result.arguments = without_snapshots(work.arguments);
  if (work.count == nullptr) return result;

  // The range may be too short to cover the views.
  const auto keep_contents = [](AccessMode& mode) {
    if (mode == AccessMode::kDiscard) mode = AccessMode::kWrite;
  };
  for (detail::Argument& argument : arguments_) keep_contents(argument.mode);
  for (Access& access : spec_.extras.edit().uses) keep_contents(access.mode);

  // The count becomes a parameter, whose value the block supplies.
  const std::size_t most = work.counts->x.constant;
  range_.x.param = detail::make_param(&most, sizeof(most), most);
  result.counts = &range_;
  result.count = nullptr;
  const auto is_resizable = [&](const auto& device) {
    const auto* function = detail::Internals::variants(work.kernel).find(device->core());
    return function == nullptr ||
           ((*function)->info().portable && !(*function)->info().required_group_size);
  };
  count_ = {*work.count, range_.x.param,
            most != 0 && std::ranges::all_of(scheduler_.devices(), is_resizable)};
  return result;
}

}  // namespace tideline
