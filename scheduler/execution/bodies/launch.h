#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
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
    bool is_writable = false;
    /// For a chunk's part of a view: the bytes of the view before it, or the rows of a tile.
    std::size_t origin = 0;
  };

  /// The work-items, as they were checked for the device.
  struct Shape {
    /// Sets `group_size`, for a range.
    void choose_groups(const backend::FunctionInfo& kernel);
    Geometry geometry() const {
      Geometry all = is_range ? Geometry{counts, group_size} : geometry_of({counts, group_size});
      if (!is_chunk) return all;
      along(all.end, axis) = std::min(along(all.size, axis), end);
      along(all.begin, axis) = std::min(along(all.end, axis), begin);
      return all;
    }

    Dim3 counts;  ///< Of groups, or of work-items if `is_range`.
    Dim3 group_size;
    std::size_t local_bytes = 0;
    /// A bit for each axis whose count comes from a binding. The shape has its largest value.
    std::uint8_t bound_axes = 0;
    bool is_range = false;
    bool is_chunk = false;  ///< Only the work-items from `begin` to `end` along `axis` run.
    std::uint8_t axis = 0;
    std::uint32_t host_threads = 0;  ///< For `geometry_of_range`.
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  /// The bytes that the body needs behind itself.
  static std::size_t tail(const backend::Function& function, std::size_t operands) {
    return operands * sizeof(Patch) + function.info().argument_bytes;
  }

  /// `arguments` were checked, with `local_bytes` from the user's grid. Each of the `operands`
  /// takes the next binding, and after them so does each bound axis. `label` names a recorded task
  /// in the message of a bounds fault, and is null for an eager one.
  LaunchBody(std::shared_ptr<const backend::Function> function, const Shape& shape,
             std::span<const KernelArgument> arguments, std::size_t local_bytes,
             std::span<const Operand> operands, std::shared_ptr<const std::string> label = nullptr);

  const backend::FunctionInfo& kernel() const { return function_->info(); }

  /// Gives an eager launch of a 1-D range its size, which is at most the one that it was made with.
  void resize(std::size_t work_items);

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  /// Where a binding goes in the packed block.
  struct Patch {
    std::size_t origin;
    std::uint32_t offset;
    std::uint32_t element_size;
    std::uint32_t parameter;
    bool is_writable;
    bool has_stride = false;  // The view is a tile, whose stride is the next parameter.
  };

  Patch* patches() { return reinterpret_cast<Patch*>(this + 1); }
  std::byte* values() { return reinterpret_cast<std::byte*>(patches() + patch_count_); }
  ArgumentBlock bind_arguments(const Binding* bindings);
  Grid bind_grid(const Binding* bindings, ArgumentBlock& block) const;

  const std::shared_ptr<const backend::Function> function_;
  Shape shape_;
  const std::shared_ptr<const std::string> label_;
  const std::size_t patch_count_;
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
  Body& on(const DeviceCore& device) const;

 private:
  const std::vector<Entry> launches_;
};

/// The value of a bounded parameter.
inline std::size_t amount_of(std::span<const std::byte> value) {
  std::size_t amount = 0;
  std::memcpy(&amount, value.data(), value.size());
  return amount;
}

}  // namespace tideline::scheduler
