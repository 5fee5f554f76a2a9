#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "devices/compiler/footprint/geometry.h"
#include "devices/compiler/format/kernel_description.h"

namespace tideline::compiler {

/// What a launch, or a chunk of one, does to the memory of one parameter. Each member is a proved
/// fact, never an estimate.
struct Footprint {
  /// Offsets from the parameter's pointer. Both ends are touched.
  struct Bytes {
    std::int64_t first;
    std::int64_t last;
  };

  /// An access that some work-item is sure to make.
  struct Witness {
    std::int64_t offset;  ///< Of a byte that it touches; 0 where that does not matter.
    std::string_view place;
  };

  /// Bytes outside of these are not touched. Nothing if there is no such access at all.
  std::optional<Bytes> may_read = {};
  std::optional<Bytes> may_write = {};

  std::optional<Witness> write = {};
  std::optional<Witness> beyond_view = {};  ///< An access before the view or after its last row.
  /// False if no access can be shown to leave the view, whatever the arguments' unknown bits are.
  bool may_find_beyond_view = false;
  bool overwrites_view = false;  ///< Every byte of the view is written.
};

/// Takes a few hundred nanoseconds for each access that the kernel has through `parameter`.
Footprint footprint_of(const KernelDescription& kernel, const Geometry& geometry,
                       const ArgumentValues& arguments, std::size_t parameter,
                       const ViewShape& view);

}  // namespace tideline::compiler
