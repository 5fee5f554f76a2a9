#pragma once

#include <vector>

#include "scheduler/planning/graph.h"
#include "scheduler/planning/placement.h"

namespace tideline::planning {

/// Which scratch buffers share memory.
struct ScratchBlocks {
  std::vector<Resource> blocks;
  std::vector<std::uint32_t> of_resource;  ///< `kNone` for a resource that is not scratch.
};

/// A task that only initializes large scratch could run at the very start, and its buffer could
/// then share no block. So if such a task has one successor, it gets that successor's predecessors.
void delay_scratch_initializers(const Graph& graph, Dependencies& dependencies);

/// Assigns scratch buffers to blocks, with a bounded search. A buffer reuses a block only if all
/// its uses already depend on all earlier uses of the block, so sharing adds no edge.
ScratchBlocks share_scratch(const Graph& graph, const CsrLists& predecessors,
                            const Placement& placement);

/// The size of the node's views, if nothing outside its run can see its effects. Otherwise 0.
std::size_t bytes_if_only_scratch(const Graph& graph, NodeId node);

}  // namespace tideline::planning
