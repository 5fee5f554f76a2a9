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
  std::vector<Measurement> measurements = {};  ///< For each node as it was recorded, or for none.
  AddedBodies bodies = {};
};

/// A graph, planned. Immutable.
class CompiledGraph {
 public:
  /// Throws if the graph has a cycle.
  CompiledGraph(std::shared_ptr<const Graph> graph, Machine machine, Options options);

  /// The graph with the nodes that planning has added, in an order in which all edges lead
  /// forwards.
  const Graph& graph() const { return *graph_; }
  /// The id that a node had when it was recorded. Added nodes have the ids that follow those.
  NodeId recorded_id(NodeId node) const {
    return recorded_ids_.empty() ? node : recorded_ids_[node];
  }

  const Machine& machine() const { return machine_; }
  const Dependencies& dependencies() const { return dependencies_; }
  const Layout& layout() const { return layout_; }
  /// As the costs predict it, in seconds.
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
  std::optional<Placement> placement_;  // Kept only if there was a choice to explain.
  Layout layout_;
  double makespan_ = 0;
};

}  // namespace tideline::planning
