#pragma once

#include <cstddef>

#include "devices/compiler/footprint/geometry.h"
#include "devices/hal/backend.h"

namespace tideline {

/// Chooses the groups for a launch of `range` work-items, or throws if the kernel needs a `Grid`.
///
/// `threads` is the number of the host's threads that share the groups, or 0 on a GPU. It only
/// counts for a kernel that cannot observe its group.
Geometry geometry_of_range(const backend::FunctionInfo& kernel, const Dim3& range,
                           std::size_t threads);

/// Whether the kernel must have the same groups in each chunk of a range as in the whole.
bool has_fixed_groups(const backend::FunctionInfo& kernel);

}  // namespace tideline
