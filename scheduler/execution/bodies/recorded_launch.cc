#include "scheduler/execution/bodies/recorded_launch.h"

#include <cstring>
#include <utility>

#include "devices/core/kernel_variants.h"
#include "devices/hal/launch.h"

namespace tideline::scheduler {

std::size_t amount_of(std::span<const std::byte> value) {
  std::size_t amount = 0;
  std::memcpy(&amount, value.data(), value.size());
  return amount;
}

RecordedLaunch::RecordedLaunch(Kernel kernel, const Grid& grid, std::array<bool, 3> is_bound,
                               std::span<const Source> sources,
                               std::span<const std::byte> constants)
    : kernel_(std::move(kernel)), grid_(grid), is_bound_(is_bound) {
  for (const Source& source : sources) sources_.push_back(source);
  for (const std::byte byte : constants) constants_.push_back(byte);
}

template <class Launch>
void RecordedLaunch::launch_with(const DeviceCore& device, const Binding* bindings,
                                 Launch launch) const {
  using Kind = KernelArgument::Kind;
  SmallVector<KernelArgument, 16> arguments;
  SmallVector<std::size_t, 16> strides;
  strides.reserve(sources_.size());  // `arguments` points into it.
  const std::byte* constant = constants_.data();
  for (const auto& [kind, size] : sources_) {
    if (kind == Source::Kind::kConstant) {
      arguments.push_back({Kind::kValue, std::exchange(constant, constant + size), size});
      continue;
    }
    const Binding& binding = *bindings++;
    arguments.push_back(kind == Source::Kind::kParam
                            ? KernelArgument{Kind::kValue, binding.data, binding.width}
                            : KernelArgument::of(binding.data));
    if (kind != Source::Kind::kTile) continue;
    strides.push_back(binding.pitch / size);
    arguments.push_back({Kind::kStride, &strides.back(), sizeof(std::size_t)});
  }

  Grid grid = grid_;
  const std::array groups{&grid.groups.x, &grid.groups.y, &grid.groups.z};
  for (std::size_t axis = 0; axis < groups.size(); ++axis) {
    if (!is_bound_[axis]) continue;
    *groups[axis] = amount_of({bindings->data, bindings->width});
    ++bindings;
  }
  const backend::Function& function = *detail::Internals::variants(kernel_).on(device);
  ArgumentBlock block(function.info().argument_bytes);
  pack_arguments(function.info(), arguments, block);
  launch(function, check_grid(function.info(), device.properties(), grid), block);
}

void RecordedLaunch::execute(Device* device, const Binding* bindings) {
  launch_with(device->core(), bindings,
              [&](const backend::Function& function, const Grid& grid, const ArgumentBlock& block) {
                device->launch_here(function, grid, block);
              });
}

void RecordedLaunch::encode(Encoder& encoder, const Binding* bindings) {
  launch_with(encoder.device(), bindings,
              [&](const backend::Function& function, const Grid& grid, const ArgumentBlock& block) {
                encoder.launch(function, grid, block);
              });
}

}  // namespace tideline::scheduler
