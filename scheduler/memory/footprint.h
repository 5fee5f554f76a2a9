#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "base/small_vector.h"
#include "scheduler/coherence/instance.h"

namespace tideline::scheduler {

/// What an op needs in a device's memory. Uses that overlap must share memory, so they form one
/// *part*.
struct Footprint {
  struct Part {
    std::size_t alignment() const;

    BufferState* buffer;
    Region region;  ///< Normalized.
  };
  static constexpr std::uint32_t kNoPart = ~std::uint32_t{0};

  Footprint() = default;
  explicit Footprint(std::span<const Use> uses);

  /// Lays the parts out one after another, calls `visit(index, offset)` for each, and returns the
  /// size of the whole.
  template <class Visit>
  std::size_t lay_out(Visit visit) const {
    std::size_t end = 0;
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const std::size_t offset = round_up(end, parts[index].alignment());
      visit(index, offset);
      end = offset + parts[index].region.bytes();
    }
    return end;
  }

  /// The size and the alignment of that layout.
  std::size_t bytes() const {
    return lay_out([](std::size_t, std::size_t) {});
  }
  std::size_t alignment() const;

  SmallVector<Part, 4> parts;
  SmallVector<std::uint32_t, 4> part_of_use;  ///< `kNoPart` for an empty use.
};

/// An instance for each part of a footprint.
using Instances = SmallVector<InstanceRef, 4>;

/// The sum of the sizes of `uses`, whether they overlap or not.
std::size_t bytes_of(std::span<const Use> uses);

}  // namespace tideline::scheduler
