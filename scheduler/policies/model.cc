#include "scheduler/policies/model.h"

#include <numeric>

#include "base/errors.h"
#include "scheduler/policies/validate.h"

namespace tideline::policies {

Model::Model(const TaskGraph& graph, const Machine& machine)
    : graph_(graph),
      machine_(&machine),
      tasks_(static_cast<TaskId>(graph.size())),
      groups_(static_cast<GroupId>(machine.groups.size())),
      first_processors_{0} {
  validate(graph, machine);
  processor_groups_ = processor_groups(machine);
  for (const ProcessorGroup& group : machine.groups) {
    first_processors_.push_back(first_processors_.back() + group.processors);
  }
  for (TaskId task = 0; task < tasks_; ++task) {
    bool can_run = false;
    for (GroupId id = 0; id < groups_; ++id) {
      const double time = duration(task, id);
      if (time <= kLongestTime) {
        can_run = true;
      } else if (look_up(graph.factors, task, id, 1) != kInfinity &&
                 look_up(graph.input_times, task, id, 0) != kInfinity) {
        throw_invalid("task {} takes {} on group {}, over the limit of {}", task, time, id,
                      kLongestTime);
      }
    }
    if (!can_run) throw_invalid("task {} can run on none of the {} groups", task, groups_);
  }
}

Model Model::mirrored(const Edges& successors) const {
  Model mirror = *this;
  mirror.graph_.predecessors = successors;
  mirror.is_mirrored_ = !is_mirrored_;
  return mirror;
}

GroupId Model::fastest_group(TaskId task) const {
  return std::ranges::min(std::views::iota(GroupId{0}, groups_), {},
                          [&](GroupId id) { return duration(task, id); });
}

double Model::mean_duration(TaskId task) const {
  double sum = 0;
  double count = 0;
  for (GroupId id = 0; id < groups_; ++id) {
    const double time = duration(task, id);
    if (time == kInfinity) continue;
    sum += time * group(id).processors;
    count += group(id).processors;
  }
  return sum / count;
}

Link Model::mean_link() const {
  if (!has_links()) return {};
  double pairs = 0;
  double latency = 0;
  double time_per_byte = 0;
  for (GroupId from = 0; from < groups_; ++from) {
    for (GroupId to = 0; to < groups_; ++to) {
      if (from == to) continue;
      const double weight = static_cast<double>(group(from).processors) * group(to).processors;
      pairs += weight;
      latency += weight * link(from, to).latency;
      time_per_byte += weight / link(from, to).bandwidth;
    }
  }
  return {latency / pairs, time_per_byte == 0 ? kInfinity : pairs / time_per_byte};
}

Successors::Successors(const Model& model)
    : offsets_(model.tasks() + std::size_t{1}),
      tasks_(model.edges()),
      bytes_(model.has_links() ? model.edges() : 0) {
  for (std::uint32_t edge = 0; edge < model.edges(); ++edge) ++offsets_[model.source(edge)];
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  for (TaskId task = model.tasks(); task-- > 0;) {
    for (const std::uint32_t edge : model.edges_into(task)) {
      const std::uint32_t position = --offsets_[model.source(edge)];
      tasks_[position] = task;
      if (!bytes_.empty()) bytes_[position] = model.bytes(edge);
    }
  }
}

}  // namespace tideline::policies
