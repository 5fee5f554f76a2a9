#pragma once

#include <tideline/access.h>

namespace tideline::scheduler {

/// Whether a task depends on the old contents, and so is skipped if their writer fails.
constexpr bool is_reading(AccessMode mode) {
  return mode == AccessMode::kRead || mode == AccessMode::kReadWrite;
}

constexpr bool is_writing(AccessMode mode) { return mode != AccessMode::kRead; }

/// Whether the old contents must be on the task's device before it starts.
constexpr bool needs_contents(AccessMode mode) { return mode != AccessMode::kDiscard; }

/// The order in which a task's accesses are analysed. With a write first, the task would hide the
/// previous writer from its own read.
inline constexpr AccessMode kAnalysisOrder[] = {AccessMode::kRead, AccessMode::kReadWrite,
                                                AccessMode::kWrite, AccessMode::kDiscard};

}  // namespace tideline::scheduler
