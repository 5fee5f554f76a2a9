#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <tideline/access.h>

#include "base/small_vector.h"
#include "scheduler/regions/access_mode.h"

namespace tideline::scheduler {

/// A set of memories, as a hint for placement. Those beyond the 64th share bits.
using MemorySet = std::uint64_t;
inline constexpr MemorySet kHostMemory = 1;

/// The rule of all dependencies, for eager tasks and recorded ones: some bytes' last writer, and
/// their readers since. A `Ref` names a task, or is false.
template <class Ref>
struct HazardCell {
  static constexpr std::size_t kMostKept = 32;

  Ref writer = {};
  SmallVector<Ref, 3> readers;

  /// Calls `visit(task, needs)` for each that an access must follow. It `needs` one whose result it
  /// reads.
  template <class Visit>
  void for_each_conflict(AccessMode mode, Visit visit) const {
    if (writer) visit(writer, is_reading(mode));
    if (mode == AccessMode::kRead) return;
    for (const Ref& reader : readers) visit(reader, false);
  }

  void note(Ref task, AccessMode mode) {
    if (mode != AccessMode::kRead) {
      // The next writer is likely to have as many readers.
      readers.capacity() <= kMostKept ? readers.truncate(0) : readers.reset();
      writer = std::move(task);
    } else if (task && (readers.empty() || readers.back() != task)) {
      readers.push_back(std::move(task));
    }
  }

  friend bool operator==(const HazardCell&, const HazardCell&) = default;
};

}  // namespace tideline::scheduler
