#pragma once

#include <cstdint>

#include "base/small_vector.h"
#include "scheduler/planning/accesses.h"
#include "scheduler/replay/binding_table.h"

namespace tideline::scheduler {

using Bindings = SmallVector<Binding, 8>;

/// Sets the first of `bindings` to those of the node's operands. `locate(operand, region)` gives
/// the binding of a view that has bytes in this run.
template <class Locate>
[[gnu::always_inline]] inline void bind(const planning::Graph& graph, const BindingTable& table,
                                        planning::NodeId node, Bindings& bindings, Locate locate) {
  const std::span<const std::uint32_t> ids = graph.operands_of[node];
  while (bindings.size() < ids.size()) bindings.emplace_back();
  Binding* next = bindings.data();
  for (const std::uint32_t id : ids) {
    const planning::Operand& operand = graph.operands[id];
    if (operand.param != planning::kNone) {
      *next++ = table.binding_of(operand.param);
    } else if (const Region& region = table.region_of(operand); region.empty()) {
      *next++ = {nullptr, region.pitch, region.width, region.rows};
    } else {
      *next++ = locate(operand, region);
    }
  }
}

/// `bind` for a device with its own memory, where the piece's `places` are at `addresses`.
inline void bind_in_places(const planning::Graph& graph, const BindingTable& table,
                           planning::NodeId node, std::span<const planning::Access> places,
                           std::span<const Binding> addresses, Bindings& bindings) {
  bind(graph, table, node, bindings, [&](const planning::Operand& operand, const Region& region) {
    const std::size_t index = planning::find_place(places, operand.resource, operand.region);
    return locate_within(places[index].region, addresses[index], region);
  });
}

}  // namespace tideline::scheduler
