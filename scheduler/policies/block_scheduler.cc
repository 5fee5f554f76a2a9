#include "scheduler/policies/block_scheduler.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace tideline::policies {
namespace {

using Level = std::span<const TaskId>;

/// A running sum of work. `add` returns where the middle of the added work falls, from 0 to 1.
struct RunningShare {
  double total = 0;
  double added = 0;

  double add(double work) {
    const double middle = added + work / 2;
    added += work;
    return total == 0 ? 0 : middle / total;
  }
};

/// Divides each level among the groups, in proportion to how fast each group runs the tasks.
class GroupCutter {
 public:
  explicit GroupCutter(const Model& model) : model_(model), rates_(model.groups()) {}

  void cut(Level level, std::span<GroupId> groups) {
    // Leave out a group that needs longer for one task than the machine needs for the whole level.
    double level_time = 0;
    for (const TaskId task : level) level_time += shared_time(task, kInfinity);

    RunningShare share;
    for (const TaskId task : level) share.total += shared_time(task, level_time);
    for (const TaskId task : level) {
      const double time = shared_time(task, level_time);
      groups[task] = time == 0 ? model_.fastest_group(task) : group_at(share.add(time) / time);
    }
  }

 private:
  /// The task's time if it could be split among the groups that run it within `limit`, or among the
  /// fastest groups if none does. Returns 0 if that leaves no choice. Sets `rates_` to each group's
  /// tasks per unit of time.
  double shared_time(TaskId task, double limit) {
    double least = kInfinity;
    for (GroupId group = 0; group < model_.groups(); ++group) {
      rates_[group] = model_.duration(task, group);
      least = std::min(least, rates_[group]);
    }
    if (least == 0) return 0;
    double sum = 0;
    std::size_t choices = 0;
    for (GroupId group = 0; group < model_.groups(); ++group) {
      double& rate = rates_[group];
      rate = rate <= std::max(limit, least) ? model_.group(group).processors / rate : 0;
      sum += rate;
      choices += rate != 0 ? 1 : 0;
    }
    return choices > 1 ? 1 / sum : 0;
  }

  /// The group at `position` when `rates_` are laid end to end.
  GroupId group_at(double position) const {
    GroupId found = 0;
    for (GroupId group = 0; group < model_.groups() && position >= 0; ++group) {
      if (rates_[group] != 0) found = group;
      position -= rates_[group];
    }
    return found;
  }

  const Model& model_;
  std::vector<double> rates_;
};

/// Replaces the group of each task of the level with one of its processors.
void cut_within_groups(const Model& model, Level level, std::span<RunningShare> shares,
                       std::span<std::uint32_t> places) {
  for (const TaskId task : level) shares[places[task]] = {};
  for (const TaskId task : level) shares[places[task]].total += model.duration(task, places[task]);
  for (const TaskId task : level) {
    const GroupId group = places[task];
    const std::uint32_t count = model.group(group).processors;
    const double position = shares[group].add(model.duration(task, group));
    places[task] = model.first_processor(group) +
                   std::min(static_cast<std::uint32_t>(position * count), count - 1);
  }
}

}  // namespace

BlockScheduler::BlockScheduler(const Model& model)
    : model_(model), order_(model.tasks()), ends_level_(model.tasks()) {
  std::vector<std::uint32_t> depths(model.tasks());
  std::vector<std::uint32_t> level_ends;
  for (TaskId task = 0; task < model.tasks(); ++task) {
    std::uint32_t depth = 0;
    for (const std::uint32_t edge : model.edges_into(task)) {
      depth = std::max(depth, depths[model.source(edge)] + 1);
    }
    depths[task] = depth;
    if (depth == level_ends.size()) level_ends.push_back(0);
    ++level_ends[depth];
  }
  std::partial_sum(level_ends.begin(), level_ends.end(), level_ends.begin());
  for (const std::uint32_t end : level_ends) ends_level_[end - 1] = true;
  for (TaskId task = model.tasks(); task-- > 0;) order_[--level_ends[depths[task]]] = task;
}

template <class Visit>
void BlockScheduler::for_each_level(Visit visit) const {
  for (std::size_t first = 0, last = 0; last < order_.size(); ++last) {
    if (!ends_level_[last]) continue;
    visit(Level(order_).subspan(first, last + 1 - first));
    first = last + 1;
  }
}

std::vector<ProcessorId> BlockScheduler::cut(std::optional<GroupId> only) const {
  std::vector<std::uint32_t> places(model_.tasks());
  std::vector<RunningShare> shares(model_.groups());
  GroupCutter cutter(model_);
  for_each_level([&](Level level) {
    if (only) {
      for (const TaskId task : level) {
        const bool can_run = model_.duration(task, *only) != kInfinity;
        places[task] = can_run ? *only : model_.fastest_group(task);
      }
    } else {
      cutter.cut(level, places);
    }
    cut_within_groups(model_, level, shares, places);
  });
  return places;
}

void BlockScheduler::run(std::span<const ProcessorId> processors, Schedule& schedule) const {
  std::ranges::copy(processors, schedule.processors.begin());
  std::vector<double> free_from(model_.processors());
  std::vector<TaskId> by_priority;
  for_each_level([&](Level level) {
    if (const auto priorities = model_.priorities(); !priorities.empty()) {
      const auto priority = [&](TaskId task) { return priorities[task]; };
      if (!std::ranges::is_sorted(level, std::greater(), priority)) {
        by_priority.assign(level.begin(), level.end());
        std::ranges::stable_sort(by_priority, std::greater(), priority);
        level = by_priority;
      }
    }
    for (const TaskId task : level) {
      const GroupId group = model_.group_of(processors[task]);
      double& free = free_from[processors[task]];
      schedule.starts[task] = std::max(free, model_.ready_time(task, group, schedule));
      schedule.ends[task] = free = schedule.starts[task] + model_.duration(task, group);
    }
  });
  schedule.makespan = std::ranges::max(free_from);
}

}  // namespace tideline::policies
