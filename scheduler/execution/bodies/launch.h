#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include <tideline/grid.h>
#include <tideline/queue.h>

#include "devices/hal/launch.h"
#include "scheduler/ops/body.h"

namespace tideline::scheduler {

/// A kernel launch on one device, eager or recorded. Its arguments are packed once, into memory
/// behind this object. Each call patches a copy of that block with the values that were not known
/// then, so any number of threads may call it at once.
class LaunchBody final : public Body {
 public:
  /// An argument that a binding supplies: a view, or a graph's parameter.
  struct Operand {
    std::uint32_t argument;      ///< Its index among the kernel's arguments.
    std::uint32_t element_size;  ///< 0 for a parameter.
  };

  /// The bytes that the body needs behind itself.
  static std::size_t tail(const backend::Function& function, std::size_t operands) {
    return operands * sizeof(Patch) + function.info().argument_bytes;
  }

  /// `grid` and `arguments` were checked. Each of the `operands` takes the next binding. After
  /// them, so does each dimension of the grid's groups that `is_bound`.
  LaunchBody(std::shared_ptr<const backend::Function> function, const Grid& grid,
             std::span<const KernelArgument> arguments, std::span<const Operand> operands,
             std::array<bool, 3> is_bound = {});

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  /// Where a binding goes in the packed block.
  struct Patch {
    std::uint32_t offset;
    std::uint32_t element_size;
    std::uint32_t stride_offset = 0;
    std::uint32_t stride_size = 0;  // 0 unless the view is a tile.
  };

  Patch* patches() { return reinterpret_cast<Patch*>(this + 1); }
  std::byte* values() { return reinterpret_cast<std::byte*>(patches() + patch_count_); }
  ArgumentBlock bind_arguments(const Binding* bindings);
  Grid bind_grid(const Binding* bindings) const;

  const std::shared_ptr<const backend::Function> function_;
  const Grid grid_;
  const std::uint32_t patch_count_;
  const std::array<bool, 3> is_bound_;
};

/// A recorded launch that several devices could run. It has a `LaunchBody` for each of them.
class LaunchChoice final : public Body {
 public:
  using Entry = std::pair<const DeviceCore*, Body*>;

  explicit LaunchChoice(std::vector<Entry> launches) : launches_(std::move(launches)) {}

  void execute(Device* device, const Binding* bindings) override {
    on(device->core()).execute(device, bindings);
  }
  void encode(Encoder& encoder, const Binding* bindings) override {
    on(encoder.device()).encode(encoder, bindings);
  }

 private:
  Body& on(const DeviceCore& device) const;

  const std::vector<Entry> launches_;
};

/// The value of a bounded parameter.
inline std::size_t amount_of(std::span<const std::byte> value) {
  std::size_t amount = 0;
  std::memcpy(&amount, value.data(), value.size());
  return amount;
}

}  // namespace tideline::scheduler
