// HEFT, and PEFT, which adds a look ahead to it.

#include <algorithm>
#include <vector>

#include "scheduler/policies/list.h"
#include "scheduler/policies/orders.h"
#include "scheduler/policies/policies.h"

namespace tideline::policies {
namespace {

/// PEFT's optimistic cost table. At `task * groups + group` it has the time from the task's end on
/// that group to the end of the graph, if no task ever had to wait for a processor.
std::vector<double> optimistic_costs(const Model& model) {
  const std::size_t groups = model.groups();
  const Link link = model.mean_link();
  std::vector<double> table(model.tasks() * groups);
  std::vector<double> from_start(groups);
  for (TaskId task = model.tasks(); task-- > 0;) {
    for (GroupId group = 0; group < groups; ++group) {
      from_start[group] = model.duration(task, group) + table[task * groups + group];
    }
    const double least = std::ranges::min(from_start);
    for (const std::uint32_t edge : model.edges_into(task)) {
      const double elsewhere = least + link.time(model.bytes(edge));
      for (GroupId group = 0; group < groups; ++group) {
        double& cost = table[model.source(edge) * groups + group];
        cost = std::max(cost, std::min(from_start[group], elsewhere));
      }
    }
  }
  return table;
}

}  // namespace

Schedule place_by_heft(const Model& model) {
  Schedule schedule(model.tasks());
  schedule_list(model, order_by_rank(model, schedule.starts), {}, schedule);
  return schedule;
}

Schedule place_by_peft(const Model& model) {
  const std::vector<double> table = optimistic_costs(model);
  std::vector<double> ranks(model.tasks());
  for (TaskId task = 0; task < model.tasks(); ++task) {
    double sum = 0;
    for (GroupId group = 0; group < model.groups(); ++group) {
      sum += table[std::size_t{task} * model.groups() + group] * model.group(group).processors;
    }
    ranks[task] = coarsen(sum / model.processors());
  }
  const std::vector<TaskId> order = order_by_urgency(model, Successors(model).edges(), ranks);
  Schedule schedule(model.tasks());
  schedule_list(model, order, {.penalties = table}, schedule);
  return schedule;
}

}  // namespace tideline::policies
