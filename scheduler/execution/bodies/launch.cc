#include "scheduler/execution/bodies/launch.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace tideline::scheduler {

LaunchBody::LaunchBody(std::shared_ptr<const backend::Function> function, const Grid& grid,
                       std::span<const KernelArgument> arguments,
                       std::span<const std::uint32_t> element_sizes)
    : function_(std::move(function)), grid_(grid) {
  const KernelArgument* argument = arguments.data();
  for (const backend::Parameter& parameter : function_->info().parameters) {
    if (parameter.kind == backend::Parameter::Kind::kLocal) continue;
    const auto offset = static_cast<std::uint32_t>(parameter.offset);
    const KernelArgument::Kind kind = (argument++)->kind;
    if (kind == KernelArgument::Kind::kPointer) {
      new (slots() + views_) Slot{offset, 0, 0, element_sizes[views_]};
      ++views_;
    } else if (kind == KernelArgument::Kind::kStride) {
      slots()[views_ - 1].stride_offset = offset;
      slots()[views_ - 1].stride_size = static_cast<std::uint32_t>(parameter.size);
    }
  }
  ArgumentBlock block(function_->info().argument_bytes);
  pack_arguments(function_->info(), arguments, block);
  std::ranges::copy(block.bytes(), values());
}

ArgumentBlock LaunchBody::bind(const Binding* bindings) {
  ArgumentBlock block({values(), function_->info().argument_bytes});
  for (const Slot& slot : std::span(slots(), views_)) {
    const Binding& binding = *bindings++;
    std::memcpy(block.data() + slot.pointer_offset, static_cast<const void*>(&binding.data),
                sizeof(void*));
    if (slot.stride_size == 0) continue;
    const std::size_t stride = binding.pitch / slot.element_size;
    std::memcpy(block.data() + slot.stride_offset, &stride, slot.stride_size);
  }
  return block;
}

void LaunchBody::execute(Device* device, const Binding* bindings) {
  device->launch_here(*function_, grid_, bind(bindings));
}

void LaunchBody::encode(Encoder& encoder, const Binding* bindings) {
  encoder.launch(*function_, grid_, bind(bindings));
}

}  // namespace tideline::scheduler
