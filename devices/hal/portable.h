#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "devices/compiler/footprint/geometry.h"
#include "devices/hal/backend.h"

/// The library's side of a portable kernel's entry point: its description, its implicit arguments
/// and its bounds faults. `block` is always the packed arguments.
namespace tideline {

/// All but the limits that depend on a device.
backend::FunctionInfo function_info_of(compiler::KernelDescription kernel);

/// Says which work-items the launch of `grid_of(geometry)` stands for.
void pack_geometry(const compiler::KernelDescription& kernel, const Geometry& geometry,
                   std::byte* block);

/// Where the implicit arguments are that depend on the size of a whole 1-D range, for a device that
/// sets that size itself.
struct SizeOffsets {
  static constexpr std::uint32_t kAbsent = ~std::uint32_t{0};

  std::uint32_t work_items = kAbsent;
  std::uint32_t groups = kAbsent;
  std::uint32_t last_group = kAbsent;  ///< The size of the last group if that is short, or else 0.
};
SizeOffsets size_offsets(const compiler::KernelDescription& kernel);

/// The groups that hold the chunk.
Grid grid_of(const Geometry& geometry, std::size_t local_bytes);

/// For a device whose work-items cannot leave a collective kernel early: calls `launch` for each
/// part of `grid` whose groups have one size, with `block` changed to suit.
void for_each_uniform_part(const compiler::KernelDescription& kernel, const Grid& grid,
                           std::byte* block, const std::function<void(const Grid&)>& launch);

/// Makes a pointer argument, which is to the byte `origin` of a view, stand for the whole view.
void pack_origin(const compiler::KernelDescription& kernel, std::size_t parameter,
                 std::size_t origin, std::byte* block);

/// For a kernel with bounds checks. A parameter with no `view` may point anywhere.
void pack_bounds(const compiler::KernelDescription& kernel, std::size_t parameter,
                 const ViewShape* view, bool is_writable, std::byte* block);

/// Throws the error that describes `fault`, unless that is empty.
void throw_if_faulted(const compiler::KernelDescription& kernel,
                      const compiler::BoundsFault& fault);

}  // namespace tideline
