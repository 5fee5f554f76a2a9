#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// Code that is built for one device.
struct Module {
  std::shared_ptr<Context> context;
  OwnedModule handle;
};

class Function final : public backend::Function {
 public:
  /// `info` has all but the limits that depend on the device.
  Function(std::shared_ptr<const Module> module, const Hardware& hardware,
           backend::FunctionInfo info);

  void append_to(ze_command_list_handle_t list, const Grid& grid,
                 std::span<const std::byte> arguments) const;

 private:
  void append_uniform(ze_command_list_handle_t list, const Grid& grid,
                      const std::byte* arguments) const;

  const std::shared_ptr<const Module> module_;
  const OwnedKernel kernel_;
  /// Arguments and group size are state of the kernel until a launch has copied them.
  mutable std::mutex mutex_;
  mutable Dim3 group_size_ = {0, 0, 0};
};

/// As `backend::Device::load`.
std::optional<backend::Functions> load_functions(const std::shared_ptr<Context>& context,
                                                 const Hardware& hardware, const Image& image,
                                                 bool checks_bounds);

}  // namespace tideline::level_zero
