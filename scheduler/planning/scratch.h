#pragma once

#include <vector>

#include "scheduler/planning/graph.h"
#include "scheduler/planning/placement.h"

namespace tideline::planning {

/// Which scratch buffers share memory.
struct ScratchBlocks {
  std::vector<Slot> blocks;
  std::vector<std::uint32_t> of_slot;  ///< `kNone` for a slot that is not scratch.
};

/// A buffer takes over a block if every use of it follows every earlier use of that block already,
/// so sharing adds no edge. The search for such a block is bounded.
ScratchBlocks share_scratch(const Graph& graph, const CsrLists& predecessors,
                            const Placement& placement);

}  // namespace tideline::planning
