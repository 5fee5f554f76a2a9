#include "scheduler/execution/bodies/launch.h"

#include <algorithm>
#include <new>
#include <utility>

#include "devices/hal/portable.h"
#include "devices/hal/range.h"

namespace tideline::scheduler {

void LaunchBody::Shape::choose_groups(const backend::FunctionInfo& kernel) {
  Dim3 items = counts;
  // The groups of a small chunk should still be enough for all of the host's threads.
  if (is_chunk && !has_fixed_groups(kernel)) along(items, axis) = end - begin;
  group_size = geometry_of_range(kernel, items, host_threads).group_size;
}

LaunchBody::LaunchBody(std::shared_ptr<const backend::Function> function, const Shape& shape,
                       std::span<const KernelArgument> arguments, std::size_t local_bytes,
                       std::span<const Operand> operands, std::shared_ptr<const std::string> label)
    : function_(std::move(function)),
      shape_(shape),
      label_(std::move(label)),
      patch_count_(operands.size()) {
  const backend::FunctionInfo& info = function_->info();
  std::size_t next = 0;
  for_each_argument(info, arguments.size(), [&](std::size_t parameter, std::size_t argument) {
    if (next < operands.size() && operands[next].argument == argument) {
      new (patches() + next) Patch{
          operands[next].origin, static_cast<std::uint32_t>(info.parameters[parameter].offset),
          operands[next].element_size, static_cast<std::uint32_t>(parameter),
          operands[next].is_writable};
      ++next;
    } else if (arguments[argument].kind == KernelArgument::Kind::kStride) {
      patches()[next - 1].has_stride = true;
    }
  });
  std::memset(values(), 0, info.argument_bytes);
  pack_arguments(info, arguments, local_bytes, values());
  if (info.portable) pack_geometry(*info.portable, shape.geometry(), values());
}

void LaunchBody::resize(std::size_t work_items) {
  const backend::FunctionInfo& info = function_->info();
  shape_.counts.x = work_items;
  shape_.choose_groups(info);
  if (info.portable) pack_geometry(*info.portable, shape_.geometry(), values());
}

ArgumentBlock LaunchBody::bind_arguments(const Binding* bindings) {
  const backend::FunctionInfo& info = function_->info();
  ArgumentBlock block({values(), info.argument_bytes});
  for (const Patch& patch : std::span(patches(), patch_count_)) {
    const Binding& binding = *bindings++;
    if (patch.element_size == 0) {
      std::memcpy(block.data() + patch.offset, binding.data, binding.width);
      continue;
    }
    std::memcpy(block.data() + patch.offset, static_cast<const void*>(&binding.data),
                sizeof(void*));
    if (patch.origin != 0) {
      pack_origin(*info.portable, patch.parameter,
                  patch.origin * (patch.has_stride ? binding.pitch : 1), block.data());
    }
    if (info.fault_offset) {
      const ViewShape view = {binding.width, binding.rows, binding.pitch};
      pack_bounds(*info.portable, patch.parameter, &view, patch.is_writable, block.data());
    }
    if (!patch.has_stride) continue;
    // A `local` parameter that takes no argument may lie between the two.
    const backend::Parameter* next = &info.parameters[patch.parameter + 1];
    while (next->kind == backend::Parameter::Kind::kLocal) ++next;
    const std::size_t stride = binding.pitch / patch.element_size;
    std::memcpy(block.data() + next->offset, &stride, next->size);
  }
  return block;
}

Grid LaunchBody::bind_grid(const Binding* bindings, ArgumentBlock& block) const {
  if (shape_.bound_axes == 0) {
    return shape_.is_range || shape_.is_chunk
               ? grid_of(shape_.geometry(), shape_.local_bytes)
               : Grid{shape_.counts, shape_.group_size, shape_.local_bytes};
  }
  Shape shape = shape_;
  const Binding* next = bindings + patch_count_;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if ((shape_.bound_axes >> axis & 1) == 0) continue;
    along(shape.counts, axis) = amount_of({next->data, next->width});
    ++next;
  }
  const backend::FunctionInfo& info = function_->info();
  if (shape.is_range) shape.choose_groups(info);
  const Geometry geometry = shape.geometry();
  if (info.portable) pack_geometry(*info.portable, geometry, block.data());
  return grid_of(geometry, shape_.local_bytes);
}

void LaunchBody::execute(Device* device, const Binding* bindings) {
  ArgumentBlock block = bind_arguments(bindings);
  const Grid grid = bind_grid(bindings, block);
  device->launch_here(*function_, grid, block);
}

void LaunchBody::encode(Encoder& encoder, const Binding* bindings) {
  ArgumentBlock block = bind_arguments(bindings);
  const Grid grid = bind_grid(bindings, block);
  encoder.launch(*function_, grid, block, label_);
}

Body& LaunchChoice::on(const DeviceCore& device) const {
  return *std::ranges::find(launches_, &device, &Entry::first)->second;
}

}  // namespace tideline::scheduler
