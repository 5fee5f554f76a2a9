#pragma once

#include <cstddef>
#include <memory>

#include "tools/graphs/task_graph.h"
#include "tools/workloads/demand.h"
#include "tools/workloads/workload.h"

namespace tideline::workloads {

struct GraphOptions {
  double seconds = 1;            ///< About how long a run takes. With 0, tasks only hash.
  std::size_t bytes = 16 << 20;  ///< About how much the tasks read and write in all.
};

Demand demand_of(const graphs::TaskGraph& graph, const GraphOptions& options);

/// Runs each task of a graph as a kernel that works for its cost and hashes its inputs into its
/// output. To find the scale of the costs, this makes a few short runs on the runtime's devices.
std::unique_ptr<Workload> make_graph_workload(Runtime& runtime, graphs::TaskGraph graph,
                                              const GraphOptions& options);

}  // namespace tideline::workloads
