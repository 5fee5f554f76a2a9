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

/// Assigns the scratch buffers to blocks. A buffer reuses a block only if all its uses already
/// depend on all earlier uses of the block, so sharing adds no edge. The search for a block is
/// bounded.
ScratchBlocks share_scratch(const Graph& graph, const CsrLists& predecessors,
                            const Placement& placement);

}  // namespace tideline::planning
