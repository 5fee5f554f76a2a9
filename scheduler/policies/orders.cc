#include "scheduler/policies/orders.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tideline::policies {

std::vector<TaskId> order_by_rank(const Model& model, std::span<double> ranks) {
  const Link link = model.mean_link();
  std::ranges::fill(ranks, 0);
  for (TaskId task = model.tasks(); task-- > 0;) {
    const double rank = ranks[task] + model.mean_duration(task);
    for (const std::uint32_t edge : model.edges_into(task)) {
      double& before = ranks[model.source(edge)];
      before = std::max(before, model.has_links() ? rank + link.time(model.bytes(edge)) : rank);
    }
    ranks[task] = coarsen(rank);
  }

  // A task that takes no time ties with its successor. To stay ahead, it inherits the priority.
  std::vector<std::int32_t> priorities(model.priorities().begin(), model.priorities().end());
  for (auto task = static_cast<TaskId>(priorities.size()); task-- > 0;) {
    for (const std::uint32_t edge : model.edges_into(task)) {
      const TaskId source = model.source(edge);
      if (ranks[source] != ranks[task]) continue;
      priorities[source] = std::max(priorities[source], priorities[task]);
    }
  }

  const auto goes_first = [&](TaskId a, TaskId b) {
    if (ranks[a] != ranks[b]) return ranks[a] > ranks[b];
    return !priorities.empty() && priorities[a] > priorities[b];
  };
  std::vector<TaskId> order(model.tasks());
  std::iota(order.begin(), order.end(), TaskId{0});
  // A graph that was recorded step by step is often sorted already.
  if (!std::ranges::is_sorted(order, goes_first)) std::ranges::stable_sort(order, goes_first);
  return order;
}

std::vector<TaskId> order_by_urgency(const Model& model, const Edges& successors,
                                     std::span<const double> urgencies) {
  const std::span<const std::int32_t> priorities = model.priorities();
  const auto goes_later = [&](TaskId a, TaskId b) {
    if (urgencies[a] != urgencies[b]) return urgencies[a] < urgencies[b];
    if (!priorities.empty() && priorities[a] != priorities[b]) return priorities[a] < priorities[b];
    return a > b;
  };
  std::vector<TaskId> ready;
  const auto release = [&](TaskId task) {
    ready.push_back(task);
    std::ranges::push_heap(ready, goes_later);
  };

  std::vector<std::uint32_t> unmet(model.tasks());
  for (TaskId task = 0; task < model.tasks(); ++task) {
    unmet[task] = static_cast<std::uint32_t>(model.edges_into(task).size());
    if (unmet[task] == 0) release(task);
  }
  std::vector<TaskId> order;
  order.reserve(model.tasks());
  while (!ready.empty()) {
    std::ranges::pop_heap(ready, goes_later);
    const TaskId task = order.emplace_back(ready.back());
    ready.pop_back();
    for (auto edge = successors.offsets[task]; edge < successors.offsets[task + 1]; ++edge) {
      if (--unmet[successors.tasks[edge]] == 0) release(successors.tasks[edge]);
    }
  }
  return order;
}

double coarsen(double time) {
  constexpr std::uint64_t kUnit = std::uint64_t{1} << 16;
  return std::bit_cast<double>((std::bit_cast<std::uint64_t>(time) + kUnit / 2) & ~(kUnit - 1));
}

}  // namespace tideline::policies
