#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <vector>

#include "scheduler/policies/problem.h"
#include "scheduler/policies/schedule.h"

namespace tideline::policies {

/// The time of every task and transfer of a graph on a machine. The machine and the graph's arrays
/// must outlive the model.
class Model {
 public:
  /// Throws an `Error` if the problem is malformed.
  Model(const TaskGraph& graph, const Machine& machine);

  /// The same model with time running backwards, given the graph's successors. In the mirror, a
  /// task's predecessors have higher ids.
  Model mirrored(const Edges& successors) const;

  TaskId tasks() const { return tasks_; }
  GroupId groups() const { return groups_; }
  ProcessorId processors() const { return first_processors_.back(); }

  const ProcessorGroup& group(GroupId id) const { return machine_->groups[id]; }
  GroupId group_of(ProcessorId processor) const { return processor_groups_[processor]; }
  ProcessorId first_processor(GroupId id) const { return first_processors_[id]; }

  const Edges& predecessors() const { return graph_.predecessors; }
  std::size_t edges() const { return graph_.predecessors.tasks.size(); }
  auto edges_into(TaskId task) const {
    return std::views::iota(graph_.predecessors.offsets[task],
                            graph_.predecessors.offsets[task + 1]);
  }
  TaskId source(std::uint32_t edge) const { return graph_.predecessors.tasks[edge]; }
  double bytes(std::uint32_t edge) const {
    return graph_.predecessors.bytes.empty() ? 0 : graph_.predecessors.bytes[edge];
  }

  /// Empty if the graph has no priorities.
  std::span<const std::int32_t> priorities() const { return graph_.priorities; }

  /// `kInfinity` if the task cannot run on that group.
  double duration(TaskId task, GroupId id) const {
    const double factor = look_up(graph_.factors, task, id, 1);
    if (factor == kInfinity) return kInfinity;  // Even if the cost is 0.
    const double cost = graph_.costs.empty() ? 1 : graph_.costs[task];
    return cost * factor / group(id).speed + look_up(graph_.input_times, task, id, 0);
  }
  /// The first of the groups on which the task is shortest.
  GroupId fastest_group(TaskId task) const;
  double least_duration(TaskId task) const { return duration(task, fastest_group(task)); }
  /// The mean over the processors that can run the task.
  double mean_duration(TaskId task) const;

  bool has_links() const { return groups_ > 1 && !machine_->links.empty(); }
  /// The mean over all pairs of processors in different groups.
  Link mean_link() const;

  /// When the task could start on a group, if the group were idle. `schedule` must have the task's
  /// predecessors.
  double ready_time(TaskId task, GroupId id, const Schedule& schedule) const {
    double ready = 0;
    for (const std::uint32_t edge : edges_into(task)) {
      double arrival = schedule.ends[source(edge)];
      if (has_links()) {
        const GroupId from = group_of(schedule.processors[source(edge)]);
        if (from != id) arrival += link(from, id).time(bytes(edge));
      }
      ready = std::max(ready, arrival);
    }
    return ready;
  }

 private:
  double look_up(const GroupTable& table, TaskId task, GroupId id, double otherwise) const {
    if (table.values.empty()) return otherwise;
    const std::size_t row = table.rows.empty() ? task : table.rows[task];
    return table.values[row * groups_ + id];
  }

  const Link& link(std::size_t from, std::size_t to) const {
    return machine_->links[is_mirrored_ ? to * groups_ + from : from * groups_ + to];
  }

  TaskGraph graph_;
  const Machine* machine_;
  TaskId tasks_;
  GroupId groups_;
  bool is_mirrored_ = false;
  std::vector<GroupId> processor_groups_;
  std::vector<ProcessorId> first_processors_;  // By group, followed by the number of processors.
};

/// The edges of a graph, by the task that they leave.
class Successors {
 public:
  explicit Successors(const Model& model);

  Edges edges() const { return {offsets_, tasks_, bytes_}; }

 private:
  std::vector<std::uint32_t> offsets_;
  std::vector<TaskId> tasks_;
  std::vector<double> bytes_;
};

}  // namespace tideline::policies
