#pragma once

#include <cstddef>
#include <span>

#include <tideline/grid.h>

namespace tideline {

constexpr std::size_t& along(Dim3& size, std::size_t axis) {
  return axis == 0 ? size.x : axis == 1 ? size.y : size.z;
}
constexpr std::size_t along(const Dim3& size, std::size_t axis) {
  return axis == 0 ? size.x : axis == 1 ? size.y : size.z;
}

/// The work-items of a launch, or of a chunk of one. The last group along an axis may be cut short.
struct Geometry {
  Dim3 size;  ///< Of the whole launch, in work-items.
  Dim3 group_size;
  /// The chunk. If the kernel observes its group, both lie between groups or at the launch's end.
  Dim3 begin = {0, 0, 0};
  Dim3 end = size;
};

/// Rows of bytes, as a kernel's parameter points to them.
struct ViewShape {
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t pitch = 0;
  std::size_t origin = 0;  ///< For a chunk's part of a view: its distance from the view's start.

  /// From the first byte to beyond the last.
  std::size_t extent() const { return width == 0 || rows == 0 ? 0 : (rows - 1) * pitch + width; }
};

/// The values of a launch's arguments, or of all launches whose arguments are near those.
struct ArgumentValues {
  /// For each parameter that is no pointer, the address of its value.
  std::span<const void* const> addresses;
  /// So many of the lowest bits of each integer may have any value.
  unsigned unknown_bits = 0;
};

}  // namespace tideline
