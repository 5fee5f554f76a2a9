#include "scheduler/planning/compiled_graph.h"

#include <algorithm>
#include <utility>

#include "scheduler/planning/checker.h"
#include "scheduler/planning/scratch.h"

namespace tideline::planning {

namespace {

/// Maps each node's id after `added` is inserted to its id before, or to `kNone` for an added node.
/// `size` is the number of nodes before.
std::vector<NodeId> ids_before(std::span<const AddedNode> added, std::size_t size) {
  std::vector<NodeId> ids;
  for (NodeId node = 0; node < size; ++node) {
    for (; !added.empty() && added.front().before == node; added = added.subspan(1))
      ids.push_back(kNone);
    ids.push_back(node);
  }
  return ids;
}

}  // namespace

CompiledGraph::CompiledGraph(std::shared_ptr<const Graph> graph, Machine machine, Options options)
    : graph_(std::move(graph)), recorded_size_(graph_->size()), machine_(std::move(machine)) {
  if (std::ranges::any_of(graph_->edges,
                          [](const auto& edge) { return edge.first >= edge.second; }))
    sort_topologically();
  const bool has_choice =
      std::ranges::any_of(graph_->choices, [](const auto& choice) { return choice.size() > 1; });
  dependencies_ = find_dependencies(
      *graph_, {.with_data = has_choice || graph_->choices.size() > 1,
                .zeroes_scratch = std::ranges::any_of(graph_->resources, &Resource::is_scratch)});
  if (!dependencies_.added.empty()) insert_added_nodes(options.bodies);
  delay_scratch_initializers(*graph_, dependencies_);

  std::vector<Measurement> measurements;
  for (NodeId node = 0; node < graph_->size() && !options.measurements.empty(); ++node) {
    const NodeId id = recorded_id(node);
    measurements.push_back(id < recorded_size_ ? options.measurements[id] : Measurement{0, 0});
  }
  Placement& placement =
      placement_.emplace(*graph_, dependencies_, machine_, measurements, options.policy);
  // Put each added node with the node that needs it, which is the next recorded node.
  for (auto node = static_cast<NodeId>(graph_->size());
       node-- != 0 && !dependencies_.added.empty();) {
    if (recorded_id(node) >= recorded_size_) placement.move_to(node, node + 1);
  }
  makespan_ = placement.schedule().makespan;
  layout_ = lay_out(*graph_, dependencies_, placement, machine_);
  if (options.check) check(*graph_, layout_);

  machine_.holders = nullptr;
  machine_.estimate = nullptr;
  dependencies_.inputs = decltype(dependencies_.inputs)();
  if (has_choice) return;
  placement_.reset();
  dependencies_.predecessors = {};
  dependencies_.bytes = std::vector<double>();
}

void CompiledGraph::sort_topologically() {
  const Dependencies unsorted = find_dependencies(*graph_);
  const std::vector<NodeId> ids = ids_before(unsorted.added, graph_->size());
  for (const NodeId node : topological_order(graph_->with(unsorted.added), unsorted.predecessors)) {
    if (ids[node] != kNone) recorded_ids_.push_back(ids[node]);
  }
  graph_ = std::make_shared<Graph>(graph_->reordered(recorded_ids_));
}

void CompiledGraph::insert_added_nodes(const AddedBodies& bodies) {
  std::vector<NodeId> ids = ids_before(dependencies_.added, graph_->size());
  auto next_added = static_cast<NodeId>(recorded_size_);
  for (NodeId& id : ids) id = id != kNone ? recorded_id(id) : next_added++;
  recorded_ids_ = std::move(ids);
  graph_ = std::make_shared<Graph>(graph_->with(dependencies_.added, bodies));
}

std::vector<std::string> CompiledGraph::reasons() const {
  std::vector<std::string> reasons =
      placement_ ? placement_->reasons(*graph_, dependencies_, machine_)
                 : std::vector<std::string>(graph_->size(), "it may run on no other device");
  for (NodeId node = 0; node < graph_->size(); ++node) {
    if (recorded_id(node) >= recorded_size_) reasons[node] = "it goes with the task that needs it";
  }
  return reasons;
}

}  // namespace tideline::planning
