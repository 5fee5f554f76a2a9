#pragma once

#include <cstdint>
#include <vector>

#include "scheduler/planning/csr_lists.h"
#include "scheduler/planning/graph.h"

namespace tideline::planning {

/// What the nodes of a graph leave of some bytes, for the tasks after a run. One with no writer
/// may overlap others.
struct Exit {
  Region region;
  NodeId writer;          ///< The last, or `kNone`.
  std::uint32_t readers;  ///< Which of `Dependencies::exit_readers` has those since.
};

struct Dependencies {
  /// A read of what was there before the run.
  struct Input {
    NodeId node;
    SlotId slot;
    Region region;
  };

  /// The nodes that the analysis has added, in order. All ids here count them in.
  std::vector<AddedNode> added;
  CsrLists predecessors;      ///< With no node twice in one list.
  std::vector<double> bytes;  ///< That each of those edges carries.
  std::vector<Input> inputs;
  std::vector<std::vector<Exit>> exits;  ///< By slot.
  CsrLists exit_readers;
  /// By slot: the bytes whose first access reads, and that some node writes.
  std::vector<std::vector<Region>> overwritten_inputs;
};

struct AnalysisOptions {
  bool with_data = false;  ///< Fills `bytes` and `inputs`.
  /// Adds a fill for the bytes of scratch whose first use does not discard them. It follows what
  /// that use follows, so that it does not keep the scratch from sharing memory. Edges must lead
  /// forwards.
  bool zeroes_scratch = false;
};

/// The explicit edges, and those that eager tasks would get from their hazards, with joins where
/// many nodes would each follow many others. `Graph::with` gives the graph that the result is for.
Dependencies find_dependencies(const Graph& graph, const AnalysisOptions& options = {});

/// An order in which each node comes after its predecessors, and otherwise as it was recorded.
/// Throws, with their names, if some are in a cycle.
std::vector<NodeId> topological_order(const Graph& graph, const CsrLists& predecessors);

/// Drops each edge that a longer path implies. Predecessors have lower ids. The search from each
/// node is bounded, so that the time is linear; past that bound a needless edge may stay.
CsrLists without_implied_edges(const CsrLists& predecessors);

}  // namespace tideline::planning
