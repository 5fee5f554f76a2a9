#pragma once

#include <cstdint>

#include "base/small_vector.h"
#include "scheduler/replay/binding_table.h"

namespace tideline::scheduler {

using Bindings = SmallVector<Binding, 8>;

/// Calls `locate(operand, region)` for each of the node's views that has bytes in this run.
template <class Locate>
[[gnu::always_inline]] inline void bind(const planning::Graph& graph, const BindingTable& table,
                                        planning::NodeId node, Bindings& bindings, Locate locate) {
  bindings.truncate(0);
  for (const std::uint32_t id : graph.operands_of[node]) {
    const planning::Operand& operand = graph.operands[id];
    if (operand.param != planning::kNone) {
      bindings.push_back(table.binding_of(operand.param));
    } else if (const Region& region = table.region_of(operand); region.empty()) {
      bindings.push_back({nullptr, region.pitch, region.width, region.rows});
    } else {
      bindings.emplace_back() = locate(operand, region);
    }
  }
}

}  // namespace tideline::scheduler
