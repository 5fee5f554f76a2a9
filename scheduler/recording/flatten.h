#pragma once

#include <memory>

#include "scheduler/recording/recorded.h"

namespace tideline::scheduler {

/// Returns `graph` with all nested graphs inlined, in time linear in the size of the result.
std::shared_ptr<const Recorded> flatten(std::shared_ptr<const Recorded> graph);

/// Returns the *interface* of `graph`, which is its flattened form without the tasks: the buffers
/// and parameters that it uses. That is enough to check bindings.
Recorded interface_of(const Recorded& graph);

}  // namespace tideline::scheduler
