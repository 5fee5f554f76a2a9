#pragma once

#include <cstddef>
#include <optional>

#include <tideline/image.h>

#include "devices/hal/backend.h"

namespace tideline::cpu {

/// The limits of a group on `cpu` and `sim`. They are a GPU's, so that what runs here runs there.
inline constexpr std::size_t kMaxGroupSize = 1024;
inline constexpr std::size_t kLocalMemory = std::size_t{64} << 10;

/// A kernel that runs on the host. Thread-safe.
class Function : public backend::Function {
 public:
  /// Runs the groups numbered `first` to `last - 1`, where x counts fastest, on the calling thread.
  /// A function that `is_user_code` is not divided: it gets all groups in one call.
  virtual void run(const Grid& grid, const std::byte* arguments, std::size_t first,
                   std::size_t last) const = 0;
};

/// The `cpu::Function`s of portable source, a host library or a host function. Nothing for an image
/// of another format.
std::optional<backend::Functions> load_functions(const Image& image);

}  // namespace tideline::cpu
