#pragma once

#include "devices/compiler/pipeline/ir/program.h"

/// Derives what a kernel sees of its launch from what its device runs and from implicit arguments.
namespace tideline::compiler {

/// Makes constants of the ids and sizes that `reqd_work_group_size` fixes.
void apply_required_size(Function& function, const KernelDescription& kernel);

/// Leaves none of the primitives from `kGlobalId` to `kGroupCount`, and no `kDimensions`.
void lower_geometry(Function& function, const KernelDescription& kernel);

/// `lower_geometry` for a GPU, which starts whole blocks: threads beyond a group that is cut short
/// return at once. If the kernel is collective, those that stay are the block's first, so that they
/// fill their warps. With `has_shortcut`, a launch of whole groups jumps over the guard.
void lower_geometry_with_guard(Function& function, const KernelDescription& kernel,
                               bool has_shortcut);

/// Moves each read of an id or a size of the device's own block to the start of `function`.
void hoist_block_primitives(Function& function);

}  // namespace tideline::compiler
