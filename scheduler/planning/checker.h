#pragma once

#include "scheduler/planning/graph.h"
#include "scheduler/planning/layout.h"

namespace tideline::planning {

/// Verifies a layout, independently of the planner. Throws if the layout can deadlock, or if its
/// waits fail to order two nodes that have an explicit edge or conflict in some byte, shared
/// scratch included. Takes linear time if conflicting nodes are close, and quadratic at worst.
void check(const Graph& graph, const Layout& layout);

}  // namespace tideline::planning
