#pragma once

#include <cstdint>

#include "base/small_vector.h"
#include "scheduler/replay/frame.h"

namespace tideline::scheduler {

using Bindings = SmallVector<Binding, 8>;

/// Calls `locate(operand, region)` for each of the node's views that has bytes in this run.
template <class Locate>
[[gnu::always_inline]] inline void bind(const planning::Graph& graph, const Frame& frame,
                                        planning::NodeId node, Bindings& bindings, Locate locate) {
  bindings.truncate(0);
  for (const std::uint32_t id : graph.operands_of[node]) {
    const planning::Operand& operand = graph.operands[id];
    if (operand.param != planning::kNone) {
      bindings.push_back(frame.binding_of(operand.param));
    } else if (const Region& region = frame.region_of(operand); region.empty()) {
      bindings.push_back({nullptr, region.pitch, region.width, region.rows});
    } else {
      bindings.emplace_back() = locate(operand, region);
    }
  }
}

}  // namespace tideline::scheduler
