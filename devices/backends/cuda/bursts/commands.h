#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <variant>

#include "devices/hal/backend.h"

/// The commands of a stream that can wait on the host, to reach the driver together with others.
namespace tideline::cuda::bursts {

/// The most launches that reach the driver in one call. More would save little.
inline constexpr std::size_t kMostLaunches = 64;

class Launch {
 public:
  static constexpr std::size_t kMostArgumentBytes = 256;

  Launch(const backend::Function& function, const Grid& grid,
         std::span<const std::byte> arguments) noexcept
      : function_(&function), grid_(grid), size_(arguments.size()) {
    std::ranges::copy(arguments, arguments_.begin());
  }

  const backend::Function& function() const { return *function_; }
  const Grid& grid() const { return grid_; }
  std::span<const std::byte> arguments() const { return {arguments_.data(), size_}; }

 private:
  const backend::Function* function_;
  Grid grid_;
  std::size_t size_;
  std::array<std::byte, kMostArgumentBytes> arguments_;
};

struct Record {
  backend::Event* event;
};

struct Wait {
  backend::Event* event;
};

using Command = std::variant<StridedCopy, Launch, Record, Wait>;

}  // namespace tideline::cuda::bursts
