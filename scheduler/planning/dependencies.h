#pragma once

#include <cstdint>
#include <vector>

#include "scheduler/planning/csr_lists.h"
#include "scheduler/planning/graph.h"

namespace tideline::planning {

/// The last writer and the later readers of a region at the end of a run, which tasks after the run
/// depend on. An exit with no writer may overlap other exits.
struct Exit {
  Region region;
  NodeId writer;          ///< `kNone` if no node writes the region.
  std::uint32_t readers;  ///< An index into `Dependencies::exit_readers`.
};

/// The edges of a graph, and what the graph reads from and leaves to the tasks around a run.
struct Dependencies {
  /// A read of bytes that were written before the run.
  struct Input {
    NodeId node;
    ResourceId resource;
    Region region;
  };

  /// The fills and joins that the analysis added, in order. All ids here are those after insertion.
  std::vector<AddedNode> added;
  CsrLists predecessors;      ///< No list has duplicates.
  std::vector<double> bytes;  ///< For each edge in `predecessors`: the bytes that it carries.
  std::vector<Input> inputs;
  std::vector<std::vector<Exit>> exits;  ///< By resource.
  CsrLists exit_readers;
  /// By resource: the bytes whose first access reads, and that some node writes.
  std::vector<std::vector<Region>> overwritten_inputs;
};

struct AnalysisOptions {
  bool with_data = false;  ///< Fills `bytes` and `inputs`.
  /// Adds a zero fill for scratch bytes whose first use does not discard them. The fill gets the
  /// predecessors of that use, so that it does not lengthen the scratch's lifetime and prevent
  /// sharing. The graph must be in topological order.
  bool zeroes_scratch = false;
};

/// Finds the explicit edges and those that eager tasks would get from their hazards, with joins
/// where many nodes would each depend on many others. The result describes `graph.with(added)`.
Dependencies find_dependencies(const Graph& graph, const AnalysisOptions& options = {});

/// Returns a topological order that otherwise keeps the order of recording. Throws if there is a
/// cycle, and names its nodes.
std::vector<NodeId> topological_order(const Graph& graph, const CsrLists& predecessors);

/// Drops edges that a longer path implies. The search from each node is bounded to keep the time
/// linear, so a redundant edge may stay. Predecessors must have lower ids.
CsrLists without_implied_edges(const CsrLists& predecessors);

}  // namespace tideline::planning
