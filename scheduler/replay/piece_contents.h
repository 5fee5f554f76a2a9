#pragma once

#include <string>
#include <vector>

#include <tideline/trace.h>

#include "scheduler/machine/device.h"
#include "scheduler/planning/graph.h"
#include "scheduler/planning/layout.h"

namespace tideline::scheduler {

/// What a trace says about a piece that a GPU replays whole. Its tasks cannot be timed singly, so
/// they are ranked by estimates.
struct PieceContents {
  static PieceContents of(const planning::Graph& graph, const planning::Layout& layout,
                          planning::PieceId piece, const Devices& devices);

  std::string title;  ///< As in `task "gemm" (main.cc:12) and 3 more of a plan`.
  std::vector<Trace::TaskCount> tasks;
};

}  // namespace tideline::scheduler
