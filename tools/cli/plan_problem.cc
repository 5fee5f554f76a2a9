#include "tools/cli/plan_problem.h"

#include <algorithm>
#include <cstddef>

#include "tools/cli/command.h"
#include "tools/graphs/text.h"

namespace tideline::cli {
namespace {

using policies::kInfinity;

/// Replaces each time in a `count` x `count` matrix with the time of the quickest route (Floyd and
/// Warshall).
void shorten_routes(std::vector<double>& times, std::size_t count) {
  for (std::size_t via = 0; via < count; ++via) {
    for (std::size_t from = 0; from < count; ++from) {
      const double first_leg = times[from * count + via];
      if (first_leg == kInfinity) continue;
      for (std::size_t to = 0; to < count; ++to) {
        double& time = times[from * count + to];
        time = std::min(time, first_leg + times[via * count + to]);
      }
    }
  }
}

/// Two nodes use their fastest link. If they have none, data goes over the quickest route.
std::vector<policies::Link> link_nodes(const graphs::Network& network) {
  const std::size_t count = network.nodes.size();
  std::vector<double> speeds(count * count);
  for (const auto& [first, second, speed] : network.links) {
    double& fastest = speeds[first * count + second];
    speeds[second * count + first] = fastest = std::max(fastest, speed);
  }
  for (std::size_t node = 0; node < count; ++node) speeds[node * count + node] = kInfinity;

  std::vector<double> times(speeds.size());
  std::ranges::transform(speeds, times.begin(),
                         [](double speed) { return speed == 0 ? kInfinity : 1 / speed; });
  if (std::ranges::count(speeds, 0.0) != 0) shorten_routes(times, count);

  std::vector<policies::Link> links(speeds.size());
  for (std::size_t i = 0; i < links.size(); ++i) {
    if (times[i] == kInfinity) {
      throw UsageError(
          "the network has no route from " + graphs::quote(network.nodes[i / count].name) + " to " +
          graphs::quote(network.nodes[i % count].name) + "; add a link, or give --processors");
    }
    links[i].bandwidth = speeds[i] != 0 ? speeds[i] : 1 / times[i];
  }
  return links;
}

}  // namespace

PlanProblem::PlanProblem(const graphs::TaskGraph& file, std::optional<std::uint32_t> processors) {
  for (graphs::TaskIndex task = 0; task < file.tasks.size(); ++task) {
    for (const graphs::Edge& edge : file.edges_into(task)) {
      sources_.push_back(edge.source);
      sizes_.push_back(edge.size);
    }
    offsets_.push_back(static_cast<std::uint32_t>(sources_.size()));
    costs_.push_back(file.tasks[task].cost);
  }
  if (processors) {
    machine_.groups = {{.processors = *processors}};
    for (std::uint32_t i = 0; i < *processors; ++i)
      device_names_.push_back("p" + std::to_string(i));
  } else {
    use_network(file);
  }
}

void PlanProblem::use_network(const graphs::TaskGraph& file) {
  const std::size_t count = file.network.nodes.size();
  if (count > kMaxPlanProcessors) {
    throw UsageError("the network has " + std::to_string(count) + " nodes, over the limit of " +
                     std::to_string(kMaxPlanProcessors));
  }
  for (const auto& [name, speed] : file.network.nodes) {
    machine_.groups.push_back({.speed = speed});
    device_names_.push_back(name);
  }
  if (std::ranges::any_of(sizes_, [](double size) { return size != 0; })) {
    machine_.links = link_nodes(file.network);
  }

  // No speed applies to a listed time, so the time is passed as an input time. Other tasks share
  // row 0.
  node_times_.resize(count);
  node_time_rows_.resize(file.tasks.size());
  for (graphs::TaskIndex task = 0; task < file.tasks.size(); ++task) {
    const std::vector<double>& times = file.tasks[task].node_times;
    if (times.empty()) continue;
    costs_[task] = 0;
    node_time_rows_[task] = static_cast<std::uint32_t>(node_times_.size() / count);
    node_times_.insert(node_times_.end(), times.begin(), times.end());
  }
}

policies::TaskGraph PlanProblem::graph() const {
  return {.predecessors = {offsets_, sources_, sizes_},
          .costs = costs_,
          .input_times = {node_times_, node_time_rows_}};
}

}  // namespace tideline::cli
