#include "devices/hal/range.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "devices/hal/launch.h"

namespace tideline {
namespace {

/// Every device takes groups this large, of any kernel.
constexpr std::size_t kPortableGroupSize = 256;

/// The widest row of a 2-D group. A group of several short rows makes better use of a GPU's caches.
constexpr std::size_t kPortableRow = 64;

/// What CUDA allows along y and z.
constexpr std::size_t kMostGroups = 65535;
constexpr std::size_t kMostLayers = 64;

/// On the host, large groups save time, and several for each thread spread uneven work.
constexpr std::size_t kGroupsForThread = 4;
constexpr std::size_t kLeastHostGroup = 16;
constexpr std::size_t kMostHostGroup = 1024;

/// A group of at most `items` work-items, in rows of at most `row`. An axis that would have too
/// many groups gets its share first.
Dim3 fill_group(const Dim3& range, std::size_t items, std::size_t row) {
  const auto fit = [](std::size_t wanted, std::size_t room) {
    return std::max<std::size_t>(std::min(wanted, room), 1);
  };
  if (range.y == 1 && range.z == 1) return {fit(range.x, items)};
  Dim3 size;
  size.z = fit(divide_up(range.z, kMostGroups), kMostLayers);
  size.y = fit(divide_up(range.y, kMostGroups), kPortableGroupSize / size.z);
  size.x = fit(std::min(range.x, row), items / (size.y * size.z));
  size.y = std::max(size.y, fit(range.y, items / (size.x * size.z)));
  size.z = std::max(size.z, fit(std::min(range.z, kMostLayers), items / (size.x * size.y)));
  return size;
}

/// A native kernel cannot be told that its last group is short.
Dim3 dividing_group(const Dim3& range) {
  Dim3 size;
  std::size_t room = kPortableGroupSize;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    std::size_t& divisor = along(size, axis) = axis == 2 ? std::min(room, kMostLayers) : room;
    while (along(range, axis) % divisor != 0) --divisor;
    room /= divisor;
  }
  return size;
}

Dim3 host_group(const Dim3& range, std::size_t threads) {
  const std::size_t items = checked_multiply_add(range.x, range.y).value_or(SIZE_MAX);
  const std::size_t share =
      checked_multiply_add(items, range.z).value_or(SIZE_MAX) / (kGroupsForThread * threads);
  const std::size_t size = std::clamp(std::bit_floor(share), kLeastHostGroup, kMostHostGroup);
  return fill_group(range, size, size);
}

}  // namespace

bool has_fixed_groups(const backend::FunctionInfo& kernel) {
  return kernel.required_group_size || !kernel.portable || kernel.portable->observes_group;
}

Geometry geometry_of_range(const backend::FunctionInfo& kernel, const Dim3& range,
                           std::size_t threads) {
  if (const std::optional<Dim3>& size = kernel.required_group_size) {
    const bool must_divide = !kernel.portable || kernel.portable->needs_whole_groups;
    if (must_divide &&
        (range.x % size->x != 0 || range.y % size->y != 0 || range.z % size->z != 0)) {
      throw_invalid("kernel \"{}\" requires groups of {}, which do not divide the range {}",
                    kernel.name, to_string(*size), to_string(range));
    }
    return {range, *size};
  }
  if (!kernel.portable) return {range, dividing_group(range)};
  if (kernel.portable->needs_whole_groups) {
    throw_invalid(
        "kernel \"{}\" calls barrier or has local memory, so it needs a Grid, or a "
        "reqd_work_group_size that divides the Range",
        kernel.name);
  }
  if (threads != 0 && !has_fixed_groups(kernel)) return {range, host_group(range, threads)};
  return {range, fill_group(range, kPortableGroupSize, kPortableRow)};
}

}  // namespace tideline
