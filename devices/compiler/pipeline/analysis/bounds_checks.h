#pragma once

#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// Checks each access of a flattened kernel against the view or the variable that its pointer was
/// derived from, and lists the sites and objects in the description.
///
/// A work-item whose access fails records a `BoundsFault`, unless another has, and returns. Where
/// it must not return before a barrier, `may_return` is false, and it goes on without the access.
void insert_bounds_checks(Kernel& kernel, bool may_return);

}  // namespace tideline::compiler
