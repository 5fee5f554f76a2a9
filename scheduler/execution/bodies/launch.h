#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <tideline/grid.h>
#include <tideline/queue.h>

#include "devices/hal/launch.h"
#include "scheduler/ops/body.h"

namespace tideline::scheduler {

/// A kernel launch. Its values are packed at submission; pointers and strides are filled in once
/// its data has a place. They lie in the op's memory, behind this.
class LaunchBody final : public Body {
 public:
  /// The bytes that it needs behind itself.
  static std::size_t tail(const backend::Function& function, std::size_t views) {
    return views * sizeof(Slot) + function.info().argument_bytes;
  }

  /// `grid` and `arguments` were checked. The n-th pointer among them is the op's n-th use, and
  /// `element_sizes` has the size of each one's elements.
  LaunchBody(std::shared_ptr<const backend::Function> function, const Grid& grid,
             std::span<const KernelArgument> arguments,
             std::span<const std::uint32_t> element_sizes);

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  /// Where a use goes among the packed arguments.
  struct Slot {
    std::uint32_t pointer_offset;
    std::uint32_t stride_offset;
    std::uint32_t stride_size;  // 0 for a slice.
    std::uint32_t element_size;
  };

  Slot* slots() { return reinterpret_cast<Slot*>(this + 1); }
  std::byte* values() { return reinterpret_cast<std::byte*>(slots() + views_); }
  ArgumentBlock bind(const Binding* bindings);

  const std::shared_ptr<const backend::Function> function_;
  const Grid grid_;
  std::size_t views_ = 0;
};

}  // namespace tideline::scheduler
