#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tideline/policy.h>

#include "scheduler/planning/layout.h"

namespace tideline::planning {

struct Options {
  Policy policy = Policy::kDefault;
  bool check = false;
  std::vector<Measurement> measurements = {};  ///< Empty, or one for each node by recorded id.
  AddedBodies bodies = {};
};

/// The result of planning a graph for a machine: its dependencies, placement and layout. Immutable.
class CompiledGraph {
 public:
  /// Throws if the graph has a cycle.
  CompiledGraph(std::shared_ptr<const Graph> graph, Machine machine, Options options);

  /// The graph with the planner's fills and joins added, in topological order.
  const Graph& graph() const { return *graph_; }
  /// The id that `node` had when it was recorded. Added nodes are numbered after recorded ones.
  NodeId recorded_id(NodeId node) const {
    return recorded_ids_.empty() ? node : recorded_ids_[node];
  }

  const Machine& machine() const { return machine_; }
  const Dependencies& dependencies() const { return dependencies_; }
  const Layout& layout() const { return layout_; }
  /// The duration of a run that the cost model predicts, in seconds.
  double makespan() const { return makespan_; }

  /// For each node, why it is on its device.
  std::vector<std::string> reasons() const;

 private:
  void sort_topologically();
  void insert_added_nodes(const AddedBodies& bodies);

  std::shared_ptr<const Graph> graph_;
  const std::size_t recorded_size_;
  std::vector<NodeId> recorded_ids_;
  Machine machine_;
  Dependencies dependencies_;
  std::optional<Placement> placement_;  // Kept for `reasons`, if any node had a choice of devices.
  Layout layout_;
  double makespan_ = 0;
};

}  // namespace tideline::planning
