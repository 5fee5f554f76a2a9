// The default policy. List scheduling suits irregular graphs, but scatters a regular graph, so that
// most edges join two processors. `BlockScheduler` has the opposite strengths. Both are cheap, so
// the policy tries both.

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "scheduler/policies/block_scheduler.h"
#include "scheduler/policies/bounds.h"
#include "scheduler/policies/list.h"
#include "scheduler/policies/orders.h"
#include "scheduler/policies/policies.h"

namespace tideline::policies {
namespace {

constexpr std::size_t kGaps = 16;

/// An edge between processors costs a wait and a cache miss, which the model leaves out. If every
/// edge crosses, a schedule counts as longer by this share.
constexpr double kCrossingPenalty = 0.25;

constexpr double kGoodEnough = 1.02;

/// Lower is better.
double score(const Model& model, const Schedule& schedule) {
  std::size_t crossings = 0;
  for (TaskId task = 0; task < model.tasks(); ++task) {
    for (const std::uint32_t edge : model.edges_into(task)) {
      crossings += schedule.processors[model.source(edge)] != schedule.processors[task] ? 1 : 0;
    }
  }
  const double share = static_cast<double>(crossings) / static_cast<double>(model.edges() + 1);
  return schedule.makespan * (1 + kCrossingPenalty * share);
}

/// Whether a list schedule has little left to gain over blocks with this score. List scheduling
/// heeds priorities better, so it is always tried if priorities differ.
bool is_good_enough(const Model& model, double score) {
  const auto priorities = model.priorities();
  return score <= capacity_bound(model) * kGoodEnough &&
         std::ranges::adjacent_find(priorities, std::not_equal_to()) == priorities.end();
}

/// The group that would get through the graph soonest by itself.
GroupId strongest_group(const Model& model) {
  if (model.groups() == 1) return 0;
  std::vector<double> times(model.groups());
  for (TaskId task = 0; task < model.tasks(); ++task) {
    const double least = model.least_duration(task);
    for (GroupId group = 0; group < model.groups(); ++group) {
      const double duration = model.duration(task, group);
      times[group] += duration == kInfinity ? least : duration / model.group(group).processors;
    }
  }
  return static_cast<GroupId>(std::ranges::min_element(times) - times.begin());
}

}  // namespace

Schedule place_quickly(const Model& model) {
  const BlockScheduler blocks(model);
  // All trials share one schedule: rerunning a cut costs less than the page faults of a second
  // schedule.
  Schedule schedule(model.tasks());

  // Where transfers are slow, one group alone beats any way of sharing the work.
  std::vector<ProcessorId> cut = blocks.cut(strongest_group(model));
  blocks.run(cut, schedule);
  double cut_score = score(model, schedule);
  if (is_good_enough(model, cut_score)) return schedule;
  if (model.groups() > 1) {
    std::vector<ProcessorId> shared = blocks.cut();
    blocks.run(shared, schedule);
    if (const double shared_score = score(model, schedule); shared_score < cut_score) {
      cut = std::move(shared);
      cut_score = shared_score;
    }
  }

  schedule_list(model, order_by_rank(model, schedule.starts), {.gaps = kGaps}, schedule);
  if (cut_score < score(model, schedule)) blocks.run(cut, schedule);
  return schedule;
}

}  // namespace tideline::policies
