#pragma once

#include <memory>
#include <unordered_map>

#include "scheduler/recording/recorded.h"

namespace tideline::scheduler {

/// The graph with each graph within it written out in its place. The time is linear in the result,
/// however deep they are nested.
std::shared_ptr<const Recorded> flatten(std::shared_ptr<const Recorded> graph);

/// A graph's *interface* is what `flatten` gives, with no tasks: the buffers and parameters that it
/// uses, which is all that is needed to check its bindings.
using Interfaces = std::unordered_map<const Recorded*, std::shared_ptr<const Recorded>>;

/// `known` has the interfaces of some of the graphs within it.
std::shared_ptr<const Recorded> interface_of(std::shared_ptr<const Recorded> graph,
                                             const Interfaces& known);

}  // namespace tideline::scheduler
