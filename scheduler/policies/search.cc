// An iterated local search. Each round perturbs the current schedule and packs it twice: backwards
// against the end, and then forwards against the start. Each packing closes gaps that the previous
// packing left.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "scheduler/policies/bounds.h"
#include "scheduler/policies/list.h"
#include "scheduler/policies/orders.h"
#include "scheduler/policies/policies.h"

namespace tideline::policies {
namespace {

/// A step is about the work of looking at one edge or one gap.
#ifdef TIDELINE_SEARCH_BUDGET  // Only the sanitized builds of .bazelrc set it.
constexpr std::uint64_t kBudget = TIDELINE_SEARCH_BUDGET;
#else
constexpr std::uint64_t kBudget = 30'000'000;
#endif
/// The steps that it takes to order and to book one task.
constexpr std::uint64_t kStepsPerTask = 40;
/// After so many rounds with no gain, the search goes on from a worse schedule.
constexpr std::uint64_t kMostIdleRounds = 200;

/// SplitMix64. The standard's distributions differ between libraries.
class Random {
 public:
  /// From 0 up to 1.
  double fraction() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
  }

  std::uint32_t below(std::uint32_t count) {
    return static_cast<std::uint32_t>(fraction() * count);
  }

 private:
  std::uint64_t state_ = 0;
};

class Search {
 public:
  explicit Search(const Model& model)
      : model_(model),
        successors_(model),
        mirror_(model.mirrored(successors_.edges())),
        urgencies_(model.tasks()),
        penalties_(model.groups() > 1 ? std::size_t{model.tasks()} * model.groups() : 0),
        backward_(model.tasks()),
        forward_(model.tasks()) {}

  Schedule improve(Schedule best, double bound) {
    Schedule current = best;
    std::uint64_t idle_rounds = 0;
    while (best.makespan > bound && steps_ < kBudget) {
      repack(current);
      if (forward_.makespan < best.makespan) best = forward_;
      const bool is_stuck = ++idle_rounds > kMostIdleRounds;
      if (is_stuck || forward_.makespan < current.makespan) idle_rounds = 0;
      if (is_stuck || forward_.makespan <= current.makespan) std::swap(current, forward_);
    }
    return best;
  }

 private:
  /// Leaves a neighbour of `schedule` in `forward_`.
  void repack(const Schedule& schedule) {
    // The noise is mostly small, and now and then large enough to swap tasks that are far apart.
    const double strength = random_.fraction();
    const double noise = schedule.makespan * strength * strength * strength / 2;
    for (TaskId task = 0; task < model_.tasks(); ++task) {
      urgencies_[task] = schedule.ends[task] + noise * random_.fraction();
    }
    if (!penalties_.empty()) choose_groups(schedule);
    pack(mirror_, model_, urgencies_, backward_);
    if (!penalties_.empty()) {
      for (TaskId task = 0; task < model_.tasks(); ++task) hold(task, group_in(backward_, task));
    }
    pack(model_, mirror_, backward_.ends, forward_);
  }

  void pack(const Model& model, const Model& opposite, std::span<const double> urgencies,
            Schedule& schedule) {
    const std::vector<TaskId> order = order_by_urgency(model, opposite.predecessors(), urgencies);
    steps_ += schedule_list(model, order, {.penalties = penalties_}, schedule);
    steps_ += kStepsPerTask * model.tasks();
  }

  /// The earliest finish is not always the best place. So most tasks are held on their groups, some
  /// may choose freely, and one task moves to a random group, with some of its neighbours.
  void choose_groups(const Schedule& schedule) {
    const double strength = random_.fraction();
    const double share_to_free = strength * strength * strength;
    for (TaskId task = 0; task < model_.tasks(); ++task) {
      hold(task, group_in(schedule, task));
      if (random_.fraction() < share_to_free) std::ranges::fill(penalties_of(task), 0);
    }
    const GroupId group = random_.below(model_.groups());
    for (TaskId task = random_.below(model_.tasks()); model_.duration(task, group) != kInfinity;) {
      hold(task, group);
      const Model& side = random_.below(2) == 0 ? model_ : mirror_;
      const auto edges = side.edges_into(task);
      if (edges.empty() || random_.below(2) == 0) break;
      task = side.source(edges[random_.below(static_cast<std::uint32_t>(edges.size()))]);
    }
  }

  void hold(TaskId task, GroupId group) {
    std::ranges::fill(penalties_of(task), kInfinity);
    penalties_of(task)[group] = 0;
  }

  std::span<double> penalties_of(TaskId task) {
    return std::span(penalties_).subspan(std::size_t{task} * model_.groups(), model_.groups());
  }

  GroupId group_in(const Schedule& schedule, TaskId task) const {
    return model_.group_of(schedule.processors[task]);
  }

  const Model& model_;
  const Successors successors_;
  const Model mirror_;
  std::vector<double> urgencies_;
  std::vector<double> penalties_;  // Empty if there is one group.
  Schedule backward_;
  Schedule forward_;
  Random random_;
  std::uint64_t steps_ = 0;
};

}  // namespace

Schedule place_by_search(const Model& model) {
  const double good_enough = makespan_bound(model) * (1 + 1e-12);
  Schedule best = place_quickly(model);
  for (const auto policy : {place_by_heft, place_by_peft}) {
    if (best.makespan <= good_enough) break;
    if (Schedule other = policy(model); other.makespan < best.makespan) best = std::move(other);
  }
  if (best.makespan <= good_enough) return best;
  return Search(model).improve(std::move(best), good_enough);
}

}  // namespace tideline::policies
