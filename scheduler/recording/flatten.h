#pragma once

#include <memory>
#include <unordered_map>

#include "scheduler/recording/recorded.h"

namespace tideline::scheduler {

/// Returns `graph` with all nested graphs inlined, in time linear in the size of the result.
std::shared_ptr<const Recorded> flatten(std::shared_ptr<const Recorded> graph);

/// Interfaces by graph. A graph's *interface* is its flattened form without the tasks: the buffers
/// and parameters that it uses, which is enough to check bindings.
using Interfaces = std::unordered_map<const Recorded*, std::shared_ptr<const Recorded>>;

/// Returns the interface of `graph`. Nested graphs that are in `known` are not walked again.
std::shared_ptr<const Recorded> interface_of(std::shared_ptr<const Recorded> graph,
                                             const Interfaces& known);

}  // namespace tideline::scheduler
