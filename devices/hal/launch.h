#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <tideline/device_info.h>
#include <tideline/grid.h>
#include <tideline/queue.h>

#include "base/small_vector.h"
#include "devices/compiler/footprint/geometry.h"
#include "devices/hal/backend.h"

namespace tideline {

/// A launch's packed arguments, aligned for any type that a kernel can take.
class ArgumentBlock {
 public:
  explicit ArgumentBlock(std::size_t size);
  explicit ArgumentBlock(std::span<const std::byte> bytes);

  std::byte* data() { return reinterpret_cast<std::byte*>(lines_.data()); }
  const std::byte* data() const { return reinterpret_cast<const std::byte*>(lines_.data()); }
  std::span<const std::byte> bytes() const { return {data(), size_}; }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  SmallVector<Line, 4> lines_;
  std::size_t size_;
};

/// As in "16 x 16 x 1".
std::string to_string(const Dim3& size);

/// `Grid::group_size`, or the kernel's default if that was left out.
inline const Dim3& group_size_of(const backend::FunctionInfo& kernel, const Grid& grid) {
  static constexpr Dim3 kDefault = {64};
  if (grid.group_size != Dim3{0, 0, 0}) return grid.group_size;
  return kernel.required_group_size ? *kernel.required_group_size : kDefault;
}

/// All work-items of a grid whose group size is filled in.
inline Geometry geometry_of(const Grid& grid) {
  const auto& [groups, size, local_bytes] = grid;
  return {{groups.x * size.x, groups.y * size.y, groups.z * size.z}, size};
}

/// Throws unless `device` can run so many groups of `size`, with that much dynamic local memory.
void check_limits(const backend::FunctionInfo& kernel, const DeviceProperties& device,
                  const Dim3& groups, const Dim3& size, std::size_t local_bytes);

/// Returns `grid` with its group size filled in, or throws if the kernel cannot run so on `device`.
/// Its `local_bytes` are those from `check_arguments`.
Grid check_grid(const backend::FunctionInfo& kernel, const DeviceProperties& device, Grid grid);

/// Calls `visit(parameter, argument)` with the indices of each checked argument and of its
/// parameter. A launch may leave out the arguments of all `local` parameters.
template <class Visit>
void for_each_argument(const backend::FunctionInfo& kernel, std::size_t arguments, Visit visit) {
  const bool has_all = arguments == kernel.parameters.size();
  for (std::size_t parameter = 0, argument = 0; argument < arguments; ++parameter) {
    if (has_all || kernel.parameters[parameter].kind != backend::Parameter::Kind::kLocal)
      visit(parameter, argument++);
  }
}

/// Throws unless the arguments are of the kernel's number, kinds and sizes. `local_bytes` is the
/// grid's. Returns the dynamic local memory of the launch.
std::size_t check_arguments(const backend::FunctionInfo& kernel,
                            std::span<const KernelArgument> arguments, std::size_t local_bytes);

/// Lays out arguments that were checked, in a zeroed block of the kernel's `argument_bytes`.
/// `local_bytes` is the grid's. A portable kernel also needs `pack_geometry`.
void pack_arguments(const backend::FunctionInfo& kernel, std::span<const KernelArgument> arguments,
                    std::size_t local_bytes, std::byte* block);

}  // namespace tideline
