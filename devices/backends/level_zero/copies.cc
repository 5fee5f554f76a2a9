#include "devices/backends/level_zero/copies.h"

#include <algorithm>
#include <cstdint>

#include "base/errors.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

/// For a region on a copy engine, Intel's driver aborts on a longer pitch.
constexpr std::size_t kLongestEnginePitch = 256 << 10;

/// On an immediate list, Intel's driver waits for the list and then copies on the CPU, if a linear
/// copy between the host and the device has up to 50 KiB. With pageable memory, it does that or
/// stages the bytes at any size. It leaves a region to the device.
constexpr std::size_t kLargestCpuCopy = 64 << 10;

/// The width of the regions that stand in for a linear copy.
constexpr std::size_t kRegionWidth = 16 << 10;

/// Some of the rows of `copy`.
StridedCopy rows_of(const StridedCopy& copy, std::size_t first, std::size_t count) {
  StridedCopy part = copy;
  part.from = static_cast<const std::byte*>(copy.from) + first * copy.from_pitch;
  part.to = static_cast<std::byte*>(copy.to) + first * copy.to_pitch;
  part.rows = std::min(count, copy.rows - first);
  return part;
}

/// A region's sizes and offsets have 32 bits, so a larger copy goes in bands of so many rows.
std::size_t rows_in_band(const StridedCopy& copy) {
  return UINT32_MAX / std::max({copy.from_pitch, copy.to_pitch, copy.width});
}

void append_regions(ze_command_list_handle_t list, const StridedCopy& copy) {
  for (std::size_t row = 0; row < copy.rows; row += rows_in_band(copy)) {
    const StridedCopy band = rows_of(copy, row, rows_in_band(copy));
    ze_copy_region_t region = {};
    region.width = static_cast<std::uint32_t>(band.width);
    region.height = static_cast<std::uint32_t>(band.rows);
    TIDELINE_ZE_CALL(zeCommandListAppendMemoryCopyRegion, list, band.to, &region,
                     static_cast<std::uint32_t>(band.to_pitch), 0, band.from, &region,
                     static_cast<std::uint32_t>(band.from_pitch), 0, nullptr, 0, nullptr);
  }
}

void append_row_as_regions(ze_command_list_handle_t list, const StridedCopy& row) {
  const std::size_t full_rows = row.width / kRegionWidth;
  const StridedCopy folded{row.from,     kRegionWidth, row.to,
                           kRegionWidth, kRegionWidth, full_rows + 1};
  append_regions(list, rows_of(folded, 0, full_rows));
  StridedCopy rest = rows_of(folded, full_rows, 1);
  rest.from_pitch = rest.to_pitch = rest.width = row.width % kRegionWidth;
  if (rest.width != 0) append_regions(list, rest);
}

}  // namespace

void append_copy(ze_command_list_handle_t list, const StridedCopy& copy, CopyMethod method) {
  if (!method.by_rows && copy.rows > 1 && rows_in_band(copy) > 1) return append_regions(list, copy);
  for (std::size_t index = 0; index < copy.rows; ++index) {
    const StridedCopy row = rows_of(copy, index, 1);
    if (method.avoids_linear) {
      append_row_as_regions(list, row);
    } else {
      TIDELINE_ZE_CALL(zeCommandListAppendMemoryCopy, list, row.to, row.from, row.width, nullptr, 0,
                       nullptr);
    }
  }
}

CopyMethod CopyPolicy::choose(const StridedCopy& copy) {
  const Side from = inspect(copy.from);
  const Side to = inspect(copy.to);
  // For a region on a copy engine, Intel's driver keeps only 32 bits of an offset within a block.
  const auto is_near = [&](const Side& side, std::size_t pitch) {
    return side.memory == Memory::kPageable ||
           side.offset + (copy.rows - 1) * pitch + copy.width <= UINT32_MAX;
  };
  const bool has_regions =
      computes_ || (is_near(from, copy.from_pitch) && is_near(to, copy.to_pitch));
  const bool has_long_pitch =
      !computes_ && std::max(copy.from_pitch, copy.to_pitch) > kLongestEnginePitch;
  const bool is_pageable = from.memory == Memory::kPageable || to.memory == Memory::kPageable;
  const bool may_use_cpu =
      is_immediate_ && (is_pageable || (from.memory != to.memory && copy.width <= kLargestCpuCopy));
  return {.by_rows = !has_regions || has_long_pitch,
          .avoids_linear = may_use_cpu && has_regions,
          .reads_at_once = may_use_cpu && !has_regions && from.memory == Memory::kPageable,
          .maps_pages = is_immediate_ && is_pageable && has_regions};
}

CopyPolicy::Side CopyPolicy::inspect(const void* pointer) {
  const std::optional<AllocationMap::Block> block = context_.allocations().find(pointer);
  if (!block) return ask_driver(pointer);
  if (block->device != nullptr) check_access(block->device);
  return {block->device != nullptr ? Memory::kDevice : Memory::kHost,
          static_cast<std::size_t>(static_cast<const std::byte*>(pointer) - block->start)};
}

/// For memory that Tideline has not allocated, and that may be the program's own Level Zero block.
CopyPolicy::Side CopyPolicy::ask_driver(const void* pointer) const {
  auto properties =
      typed<ze_memory_allocation_properties_t>(ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
  TIDELINE_ZE_CALL(zeMemGetAllocProperties, context_.handle(), pointer, &properties, nullptr);
  if (properties.type == ZE_MEMORY_TYPE_UNKNOWN) return {Memory::kPageable, 0};
  void* start = nullptr;
  TIDELINE_ZE_CALL(zeMemGetAddressRange, context_.handle(), pointer, &start, nullptr);
  return {properties.type == ZE_MEMORY_TYPE_DEVICE ? Memory::kDevice : Memory::kHost,
          static_cast<std::size_t>(static_cast<const std::byte*>(pointer) -
                                   static_cast<const std::byte*>(start))};
}

void CopyPolicy::check_access(ze_device_handle_t owner) {
  auto known = can_reach_.find(owner);
  if (known == can_reach_.end())
    known = can_reach_.emplace(owner, can_access(device_, owner)).first;
  if (known->second) return;
  throw_invalid(
      "a copy was given memory of a device that its queue cannot access; copy through the host, or "
      "use buffers, which Tideline moves");
}

}  // namespace tideline::level_zero
