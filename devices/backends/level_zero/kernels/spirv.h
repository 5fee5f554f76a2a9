#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tideline/grid.h>

#include "devices/hal/backend.h"

/// Reads what Level Zero does not tell about a module. It is safe on any bytes, takes time and
/// memory near linear in their number, and does not validate the code.
namespace tideline::level_zero {

struct SpirvKernel {
  std::string name = {};
  /// With offsets as in a C struct.
  std::vector<backend::Parameter> parameters = {};
  std::size_t argument_bytes = 0;
  std::optional<Dim3> required_group_size = {};
};

struct SpirvModule {
  std::uint32_t major_version = 0;
  std::uint32_t minor_version = 0;
  bool uses_fp64 = false;
  std::vector<SpirvKernel> kernels = {};  ///< In the order of their entry points.
  /// Of specialization constants, by id.
  std::map<std::uint32_t, std::size_t> constant_sizes = {};
};

/// Throws `kInvalidArgument` unless `bytes` are SPIR-V for 64-bit OpenCL kernels whose parameters
/// Tideline can pass. Messages call the module `name`.
SpirvModule read_spirv(std::string_view bytes, std::string_view name);

/// The SPIR-V that Intel's compiler keeps within a native binary, which is an ELF file. Throws
/// `kInvalidArgument` if there is none.
std::string_view embedded_spirv(std::string_view binary, std::string_view name);

}  // namespace tideline::level_zero
