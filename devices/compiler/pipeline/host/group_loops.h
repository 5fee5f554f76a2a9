#pragma once

#include "devices/compiler/pipeline/host/regions.h"

namespace tideline::compiler {

/// Makes `kernel.function` a `HostEntry`: a loop over groups, and in that a loop over the
/// work-items for each region. It is a vector loop where that pays and the group is wide enough.
/// The regions are used up.
void build_group_loops(Kernel& kernel, const Regions& regions, const Workspace& workspace,
                       Processor processor);

}  // namespace tideline::compiler
