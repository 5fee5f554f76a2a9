#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/hal/backend.h"
#include "devices/hal/launch.h"
#include "devices/hal/portable.h"

namespace tideline::level_zero {

/// Code that is built for one device.
struct Module {
  std::shared_ptr<Context> context;
  OwnedModule handle;
};

/// Where one of the driver's kernel arguments is within a launch's packed arguments.
struct ArgumentSlot {
  backend::Parameter::Kind kind;
  std::size_t offset;
  std::size_t size;

  /// The size and the value as the driver takes them. Local memory has no value.
  std::pair<std::size_t, const void*> read(const std::byte* arguments) const;
  bool is_equal_in(const std::byte* arguments, const std::byte* others) const {
    return std::memcmp(arguments + offset, others + offset, size) == 0;
  }
};

/// A count or a size of groups, which is within the device's 32-bit limits.
ze_group_count_t to_native(const Dim3& value);

class Function final : public backend::Function {
 public:
  /// `info` has all but the limits that depend on the device.
  Function(std::shared_ptr<const Module> module, const Hardware& hardware,
           backend::FunctionInfo info);

  std::span<const ArgumentSlot> slots() const { return slots_; }

  /// Calls `visit(grid, arguments)` for each of the driver's launches that a launch takes: a
  /// collective kernel needs one for each size of group.
  template <class Visit>
  void for_each_part(const Grid& grid, std::span<const std::byte> arguments, Visit visit) const {
    if (!info_.portable || !info_.portable->is_collective) return visit(grid, arguments.data());
    ArgumentBlock block(arguments);
    for_each_uniform_part(*info_.portable, grid, block.data(),
                          [&](const Grid& part) { visit(part, block.data()); });
  }

  void append_part(ze_command_list_handle_t list, const Grid& grid,
                   const std::byte* arguments) const;

 private:
  void set_arguments(const std::byte* arguments) const;

  const std::shared_ptr<const Module> module_;
  const OwnedKernel kernel_;
  std::vector<ArgumentSlot> slots_;
  /// Arguments and group size are state of the kernel until a launch has copied them.
  mutable std::mutex mutex_;
  mutable Dim3 group_size_ = {0, 0, 0};
  /// Those of the last launch; empty if they are unknown.
  mutable std::vector<std::byte> arguments_;
};

/// As `backend::Device::load`.
std::optional<backend::Functions> load_functions(const std::shared_ptr<Context>& context,
                                                 const Hardware& hardware, const Image& image,
                                                 bool checks_bounds);

}  // namespace tideline::level_zero
