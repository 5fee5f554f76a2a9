#pragma once

#include <span>

#include "scheduler/planning/layout.h"

namespace tideline::planning {

/// Plans a piece whose `nodes` run on several devices: its transfers, the order of its steps, and
/// what it needs on each device. `nodes` are in topological order, and `edges` has their
/// predecessors. No resource that has a window may be written, if several devices use it.
///
/// Bytes that the piece writes start on the device that writes them last, and so end where they
/// start. One run after another therefore needs no transfer in between.
///
/// Returns false if the nodes' views cut each other into so many parts that planning would take
/// more than linear time.
[[nodiscard]] bool plan_joint_piece(const Graph& graph, const Placement& placement,
                                    const CsrLists& edges, std::span<const NodeId> nodes,
                                    Piece& piece);

}  // namespace tideline::planning
