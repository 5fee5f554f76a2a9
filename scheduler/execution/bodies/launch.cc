#include "scheduler/execution/bodies/launch.h"

#include <algorithm>
#include <new>
#include <utility>

namespace tideline::scheduler {

LaunchBody::LaunchBody(std::shared_ptr<const backend::Function> function, const Grid& grid,
                       std::span<const KernelArgument> arguments, std::span<const Operand> operands,
                       std::array<bool, 3> is_bound)
    : function_(std::move(function)),
      grid_(grid),
      patch_count_(static_cast<std::uint32_t>(operands.size())),
      is_bound_(is_bound) {
  std::size_t argument = 0;
  std::size_t next = 0;
  for (const backend::Parameter& parameter : function_->info().parameters) {
    if (parameter.kind == backend::Parameter::Kind::kLocal) continue;
    const auto offset = static_cast<std::uint32_t>(parameter.offset);
    if (next < operands.size() && operands[next].argument == argument) {
      new (patches() + next) Patch{offset, operands[next].element_size};
      ++next;
    } else if (arguments[argument].kind == KernelArgument::Kind::kStride) {
      patches()[next - 1].stride_offset = offset;
      patches()[next - 1].stride_size = static_cast<std::uint32_t>(parameter.size);
    }
    ++argument;
  }
  ArgumentBlock block(function_->info().argument_bytes);
  pack_arguments(function_->info(), arguments, block);
  std::ranges::copy(block.bytes(), values());
}

ArgumentBlock LaunchBody::bind_arguments(const Binding* bindings) {
  ArgumentBlock block({values(), function_->info().argument_bytes});
  for (const Patch& patch : std::span(patches(), patch_count_)) {
    const Binding& binding = *bindings++;
    if (patch.element_size == 0) {
      std::memcpy(block.data() + patch.offset, binding.data, binding.width);
      continue;
    }
    std::memcpy(block.data() + patch.offset, static_cast<const void*>(&binding.data),
                sizeof(void*));
    if (patch.stride_size == 0) continue;
    const std::size_t stride = binding.pitch / patch.element_size;
    std::memcpy(block.data() + patch.stride_offset, &stride, patch.stride_size);
  }
  return block;
}

Grid LaunchBody::bind_grid(const Binding* bindings) const {
  Grid grid = grid_;
  const Binding* next = bindings + patch_count_;
  const std::array groups{&grid.groups.x, &grid.groups.y, &grid.groups.z};
  for (std::size_t axis = 0; axis < groups.size(); ++axis) {
    if (!is_bound_[axis]) continue;
    *groups[axis] = amount_of({next->data, next->width});
    ++next;
  }
  return grid;
}

void LaunchBody::execute(Device* device, const Binding* bindings) {
  device->launch_here(*function_, bind_grid(bindings), bind_arguments(bindings));
}

void LaunchBody::encode(Encoder& encoder, const Binding* bindings) {
  encoder.launch(*function_, bind_grid(bindings), bind_arguments(bindings));
}

Body& LaunchChoice::on(const DeviceCore& device) const {
  return *std::ranges::find(launches_, &device, &Entry::first)->second;
}

}  // namespace tideline::scheduler
