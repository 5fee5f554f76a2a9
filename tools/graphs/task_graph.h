#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tideline::graphs {

enum class Format { kStg, kWfFormat, kDagBench };

/// "STG", "WfFormat" or "DAGBench".
const char* to_string(Format format);

/// A position in `TaskGraph::tasks`.
using TaskIndex = std::uint32_t;

struct Task {
  std::string id = {};
  /// The task's time on a node of speed 1, or the mean of `node_times`.
  double cost = 0;
  /// The task's time on each node of the network, if the file lists those.
  std::vector<double> node_times = {};
  double input_size = 0;   ///< The size of the inputs that no edge carries.
  double output_size = 0;  ///< The size of its output; at least that of each edge from it.

  friend bool operator==(const Task&, const Task&) = default;
};

/// `target` starts after `source`, and reads `size` of its output.
struct Edge {
  TaskIndex source = 0;
  TaskIndex target = 0;
  double size = 0;

  friend bool operator==(const Edge&, const Edge&) = default;
};

/// The machine that a file describes. A time is a cost divided by a node's speed, or a size divided
/// by a link's speed.
struct Network {
  struct Node {
    std::string name = {};
    double speed = 1;

    friend bool operator==(const Node&, const Node&) = default;
  };
  /// A link in both directions. Its ends are positions in `nodes`, and may be equal.
  struct Link {
    std::size_t first = 0;
    std::size_t second = 0;
    double speed = 1;

    friend bool operator==(const Link&, const Link&) = default;
  };

  std::vector<Node> nodes = {};  ///< In the file's order; empty if it has no network.
  std::vector<Link> links = {};

  friend bool operator==(const Network&, const Network&) = default;
};

/// What a graph file says, with its own ids and in its own units. Every cost and size is finite and
/// not negative.
struct TaskGraph {
  Format format = Format::kStg;
  /// In topological order. The order follows from ids and edges alone, so it is the same however
  /// the file is arranged.
  std::vector<Task> tasks = {};
  /// Sorted by target and then by source, with at most one edge between two tasks.
  std::vector<Edge> edges = {};
  Network network = {};

  std::span<const Edge> edges_into(TaskIndex target) const;

  friend bool operator==(const TaskGraph&, const TaskGraph&) = default;
};

}  // namespace tideline::graphs
