#pragma once

#include <memory>
#include <string>

#include "devices/backends/level_zero/kernels/spirv.h"
#include "tests/level_zero_driver/devices.h"
#include "tests/level_zero_driver/pocl.h"

namespace tideline::test_driver {

struct Module : Object {
  Device* device = nullptr;
  bool has_wide_offsets = false;
  std::string spirv;
  level_zero::SpirvModule contents;
  const Build* build = nullptr;
};

struct Kernel : Object {
  level_zero::SpirvKernel signature;
  std::shared_ptr<const Code> code;
  ze_kernel_indirect_access_flags_t indirect_access = 0;
  Dim3 group_size = {0, 0, 0};
  std::vector<Argument> arguments;

  const Module& module() const { return *static_cast<Module*>(parent); }

  /// Sets one of `target`, which are the kernel's own arguments or those of one of its launches.
  void set_argument(std::vector<Argument>& target, std::uint32_t index, std::size_t size,
                    const void* value) const;

  /// A copy of the kernel's state, which must be complete.
  Launch next_launch(const ze_group_count_t& groups) const;
};

}  // namespace tideline::test_driver
