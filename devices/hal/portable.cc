#include "devices/hal/portable.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace tideline {
namespace {

using Implicit = compiler::ImplicitArgument::Kind;

std::uint64_t read_word(const std::byte* block, std::size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, block + offset, sizeof(word));
  return word;
}

void write_word(std::byte* block, std::size_t offset, std::uint64_t word) {
  std::memcpy(block + offset, &word, sizeof(word));
}

std::uint64_t last_group_sizes(const Geometry& geometry) {
  std::uint64_t sizes = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::size_t size = along(geometry.group_size, axis);
    if (size != 1)
      sizes |= (along(geometry.end, axis) - along(geometry.begin, axis)) % size << 16 * axis;
  }
  return sizes;
}

backend::Parameter parameter_of(const compiler::ParameterDescription& parameter) {
  using Kind = backend::Parameter::Kind;
  using Number = KernelArgument::Number;
  constexpr Kind kKinds[] = {Kind::kValue, Kind::kPointer, Kind::kLocal};
  constexpr Number kNumbers[] = {Number::kUnknown, Number::kInteger, Number::kFloat};
  const Kind kind = kKinds[static_cast<int>(parameter.kind)];
  const bool is_number = kind == Kind::kValue && parameter.type.size == parameter.type.scalar_size;
  return {kind, parameter.size(), parameter.offset,
          is_number ? kNumbers[static_cast<int>(parameter.type.number)] : Number::kUnknown};
}

}  // namespace

backend::FunctionInfo function_info_of(compiler::KernelDescription kernel) {
  backend::FunctionInfo info = {.name = kernel.name, .argument_bytes = kernel.argument_bytes};
  for (const compiler::ParameterDescription& parameter : kernel.parameters)
    info.parameters.push_back(parameter_of(parameter));
  if (const auto [x, y, z] = kernel.required_group_size; x != 0)
    info.required_group_size = {x, y, z};
  if (const auto* fault = kernel.find_implicit(Implicit::kFault)) info.fault_offset = fault->offset;
  info.portable = std::make_shared<const compiler::KernelDescription>(std::move(kernel));
  return info;
}

void pack_geometry(const compiler::KernelDescription& kernel, const Geometry& geometry,
                   std::byte* block) {
  for (const auto& [kind, axis, offset] : kernel.implicit) {
    switch (kind) {
      case Implicit::kFirstItem:
        write_word(block, offset, along(geometry.begin, axis));
        break;
      case Implicit::kFirstGroup:
        write_word(block, offset, along(geometry.begin, axis) / along(geometry.group_size, axis));
        break;
      case Implicit::kGlobalSize:
        write_word(block, offset, along(geometry.size, axis));
        break;
      case Implicit::kGroupCount:
        write_word(block, offset,
                   divide_up(along(geometry.size, axis), along(geometry.group_size, axis)));
        break;
      case Implicit::kEnqueuedSize:
        write_word(block, offset, along(geometry.group_size, axis));
        break;
      case Implicit::kDimensions:
        write_word(block, offset, geometry.size.z > 1 ? 3 : geometry.size.y > 1 ? 2 : 1);
        break;
      case Implicit::kLastGroupSizes:
        write_word(block, offset, last_group_sizes(geometry));
        break;
      default:
        break;
    }
  }
}

SizeOffsets size_offsets(const compiler::KernelDescription& kernel) {
  SizeOffsets offsets;
  for (const auto& [kind, axis, offset] : kernel.implicit) {
    if (axis != 0) continue;
    if (kind == Implicit::kGlobalSize) offsets.work_items = offset;
    if (kind == Implicit::kGroupCount) offsets.groups = offset;
    if (kind == Implicit::kLastGroupSizes) offsets.last_group = offset;
  }
  return offsets;
}

Grid grid_of(const Geometry& geometry, std::size_t local_bytes) {
  Grid grid = {.group_size = geometry.group_size, .local_bytes = local_bytes};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::size_t items = along(geometry.end, axis) - along(geometry.begin, axis);
    const std::size_t size = along(geometry.group_size, axis);
    along(grid.groups, axis) = size == 1 ? items : divide_up(items, size);
  }
  return grid;
}

void for_each_uniform_part(const compiler::KernelDescription& kernel, const Grid& grid,
                           std::byte* block, const std::function<void(const Grid&)>& launch) {
  const compiler::ImplicitArgument* last_sizes = kernel.find_implicit(Implicit::kLastGroupSizes);
  const std::uint64_t sizes = last_sizes != nullptr ? read_word(block, last_sizes->offset) : 0;
  if (sizes == 0) return launch(grid);

  const std::vector<std::byte> whole(block, block + kernel.argument_bytes);
  // A part has either the whole groups or the short one, along each axis.
  for (unsigned shorts = 0; shorts < 8; ++shorts) {
    Grid part = grid;
    Dim3 skipped = {0, 0, 0};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::size_t last = sizes >> 16 * axis & 0xffff;
      std::size_t& groups = along(part.groups, axis);
      if (last != 0) --groups;
      if ((shorts >> axis & 1) == 0) continue;
      along(skipped, axis) = std::exchange(groups, last != 0 ? 1 : 0);
      along(part.group_size, axis) = last;
    }
    if (part.groups.count() == 0) continue;
    for (const auto& [kind, axis, offset] : kernel.implicit) {
      if (kind != Implicit::kFirstItem && kind != Implicit::kFirstGroup) continue;
      const std::size_t unit = kind == Implicit::kFirstItem ? along(grid.group_size, axis) : 1;
      write_word(block, offset, read_word(whole.data(), offset) + along(skipped, axis) * unit);
    }
    write_word(block, last_sizes->offset, 0);
    launch(part);
  }
}

void pack_origin(const compiler::KernelDescription& kernel, std::size_t parameter,
                 std::size_t origin, std::byte* block) {
  for (const auto& [kind, index, offset] : kernel.implicit) {
    if (kind == Implicit::kOrigin && index == parameter) return write_word(block, offset, origin);
  }
  const std::size_t pointer = kernel.parameters[parameter].offset;
  write_word(block, pointer, read_word(block, pointer) - origin);
}

void pack_bounds(const compiler::KernelDescription& kernel, std::size_t parameter,
                 const ViewShape* view, bool is_writable, std::byte* block) {
  const std::uint64_t bytes = view != nullptr ? view->extent() : compiler::kUnbounded;
  const bool has_gaps = view != nullptr && view->rows > 1 && view->pitch != view->width;
  for (const auto& [kind, index, offset] : kernel.implicit) {
    if (index != parameter) continue;
    if (kind == Implicit::kReadableBytes) write_word(block, offset, bytes);
    if (kind == Implicit::kWritableBytes) write_word(block, offset, is_writable ? bytes : 0);
    if (kind == Implicit::kRowPitch) write_word(block, offset, has_gaps ? view->pitch : 0);
    if (kind == Implicit::kRowWidth) write_word(block, offset, has_gaps ? view->width : 0);
  }
}

void throw_if_faulted(const compiler::KernelDescription& kernel,
                      const compiler::BoundsFault& fault) {
  if (fault.site == 0) return;
  const compiler::CheckedSite& site = kernel.sites.at(fault.site - 1);
  const compiler::CheckedObject& object = kernel.objects.at(fault.object);
  const std::int64_t size = object.element_size;
  const auto first = static_cast<std::int64_t>(fault.origin) / size;
  const std::int64_t index = first + fault.offset / size - (fault.offset % size < 0 ? 1 : 0);
  const auto count = static_cast<std::int64_t>(fault.bytes) / size;
  const bool is_in_gap =
      fault.offset >= 0 && static_cast<std::uint64_t>(fault.offset) + site.bytes <= fault.bytes;
  const std::string elements = str_format("{} element{}", count, count == 1 ? "" : "s");
  const std::string reason =
      is_in_gap                           ? "which is between the rows of its tile"
      : site.is_write && fault.bytes == 0 ? "which is empty or was given with read()"
      : first != 0 ? str_format("of which the chunk has {} from index {}", elements, first)
                   : "which has " + elements;
  const auto [x, y, z] = fault.global_id;
  raise(ErrorCode::kTaskFailed,
        "{}: kernel \"{}\" {} out of bounds, at index {} of {}, {} (work-item {}, {}, {})",
        site.location, kernel.name, site.is_write ? "writes" : "reads", index, object.name, reason,
        x, y, z);
}

}  // namespace tideline
