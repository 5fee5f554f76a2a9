#pragma once

#include <algorithm>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <tideline/basic_builder.h>

#include "scheduler/recording/block.h"
#include "scheduler/scheduler.h"

namespace tideline {

/// Whether a recorded task has a condition, a count or a snapshot.
template <class Work>
bool is_controlled(const detail::TaskSpec& spec, const Work& work) {
  bool result = !spec.extras->conditions.empty() ||
                std::ranges::any_of(spec.extras->uses,
                                    [](const Access& use) { return use.view.is_snapshot; });
  if constexpr (requires { work.count; }) result |= work.count != nullptr;
  if constexpr (requires { work.arguments; }) {
    for (const detail::Argument& argument : work.arguments)
      result |= argument.view != nullptr && argument.view->is_snapshot;
  }
  return result;
}

/// Takes such a task apart into a plain task, the `Control` of a graph that has only that task, and
/// the copies that come before that graph.
class ControlledTask {
 public:
  /// A view, and the scratch that the plain task reads in its place.
  using Snapshot = std::pair<detail::View, detail::View>;

  ControlledTask(scheduler::Scheduler& scheduler, const detail::TaskSpec& spec);

  // The results refer to this object.
  detail::LaunchWork plain(const detail::LaunchWork& work);
  detail::ClosureWork plain(const detail::ClosureWork& work);
  static detail::CopyWork plain(const detail::CopyWork& work) { return work; }
  static detail::FillWork plain(const detail::FillWork& work) { return work; }

  const detail::TaskSpec& plain_spec() const { return spec_; }
  // These two are complete after `plain`.
  const std::optional<scheduler::Control::Count>& count() const { return count_; }
  const std::list<Snapshot>& snapshots() const { return snapshots_; }

 private:
  const detail::View& take_snapshot(const detail::View& view);
  std::span<const detail::Argument> without_snapshots(std::span<const detail::Argument> arguments);

  scheduler::Scheduler& scheduler_;
  detail::TaskSpec spec_;
  std::vector<detail::Argument> arguments_;
  Range range_;
  std::optional<scheduler::Control::Count> count_;
  std::list<Snapshot> snapshots_;
};

}  // namespace tideline
