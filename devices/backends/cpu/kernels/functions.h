#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <tideline/image.h>

#include "devices/compiler/compiler.h"
#include "devices/compiler/format/host_code.h"
#include "devices/hal/backend.h"

namespace tideline::cpu {

/// The limits of a group on `cpu` and `sim`. They are a GPU's, so that what runs here runs there.
inline constexpr std::size_t kMaxGroupSize = compiler::kMaxHostGroupSize;
inline constexpr std::size_t kLocalMemory = std::size_t{64} << 10;

/// A kernel that runs on the host. Thread-safe.
class Function : public backend::Function {
 public:
  /// Runs the groups numbered `first` to `last - 1`, where x counts fastest, on the calling thread.
  /// A function that `is_user_code` is not divided: it gets all groups in one call.
  /// If the arguments have no place for a bounds fault, one is thrown.
  virtual void run(const Grid& grid, const std::byte* arguments, std::size_t first,
                   std::size_t last) const = 0;
};

/// The `cpu::Function`s of a result of `compile_for_host`. Messages call it `name`.
backend::Functions load_program(compiler::CompiledProgram program, const std::string& name);

/// The `cpu::Function`s of portable source, a host library or a host function. Nothing for an image
/// of another format.
std::optional<backend::Functions> load_functions(const Image& image, bool checks_bounds);

}  // namespace tideline::cpu
