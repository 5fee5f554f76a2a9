#pragma once

#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// Fills in the `AccessSummary` of a flattened kernel.
///
/// Also drops `restrict` from each parameter that other work-items may write and then synchronize
/// on. LLVM takes `restrict` to mean that nothing else writes the memory, even across a barrier.
void summarize_accesses(Kernel& kernel);

}  // namespace tideline::compiler
