#pragma once

#include <cstddef>
#include <span>

#include <tideline/device_info.h>
#include <tideline/grid.h>
#include <tideline/queue.h>

#include "base/small_vector.h"
#include "devices/hal/backend.h"

namespace tideline {

/// A launch's packed arguments, aligned for any type that a kernel can take.
class ArgumentBlock {
 public:
  explicit ArgumentBlock(std::size_t size);
  explicit ArgumentBlock(std::span<const std::byte> bytes);

  std::byte* data() { return reinterpret_cast<std::byte*>(lines_.data()); }
  const std::byte* data() const { return reinterpret_cast<const std::byte*>(lines_.data()); }
  std::span<const std::byte> bytes() const { return {data(), size_}; }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  SmallVector<Line, 1> lines_;
  std::size_t size_;
};

/// Returns `grid` with its group size filled in, or throws if the kernel cannot run so on `device`.
Grid check_grid(const backend::FunctionInfo& kernel, const DeviceProperties& device, Grid grid);

/// Throws unless the arguments are of the kernel's number, kinds and sizes.
void check_arguments(const backend::FunctionInfo& kernel,
                     std::span<const KernelArgument> arguments);

/// Lays out arguments that were checked, in a block of the kernel's `argument_bytes`.
void pack_arguments(const backend::FunctionInfo& kernel, std::span<const KernelArgument> arguments,
                    ArgumentBlock& block);

}  // namespace tideline
