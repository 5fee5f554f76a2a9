#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <tideline/access.h>

#include "base/small_vector.h"
#include "scheduler/regions/access_mode.h"

namespace tideline::scheduler {

/// A bit set of memories, as a hint for placement. Memories beyond the 64th share bits.
using MemorySet = std::uint64_t;
inline constexpr MemorySet kHostMemory = 1;

/// The last writer of some bytes, and their readers since that write. All dependencies on data come
/// from this state, for eager and recorded tasks alike. A `Ref` refers to a task, or is false.
template <class Ref>
struct HazardCell {
  static constexpr std::size_t kMostKept = 32;

  Ref writer = {};
  SmallVector<Ref, 3> readers;

  /// Calls `visit(task, is_data)` for each task that an access with `mode` must wait for. `is_data`
  /// is true if the access reads that task's result.
  template <class Visit>
  void for_each_conflict(AccessMode mode, Visit visit) const {
    if (writer) visit(writer, is_reading(mode));
    if (mode == AccessMode::kRead) return;
    for (const Ref& reader : readers) visit(reader, false);
  }

  void note(Ref task, AccessMode mode) {
    if (mode != AccessMode::kRead) {
      // Keep the capacity, because the next writer is likely to have as many readers.
      readers.capacity() <= kMostKept ? readers.truncate(0) : readers.reset();
      writer = std::move(task);
    } else if (task && (readers.empty() || readers.back() != task)) {
      readers.push_back(std::move(task));
    }
  }

  friend bool operator==(const HazardCell&, const HazardCell&) = default;
};

}  // namespace tideline::scheduler
