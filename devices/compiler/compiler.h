#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <tideline/image.h>

#include "devices/compiler/format/host_code.h"
#include "devices/compiler/format/kernel_description.h"

/// Turns portable source into what a back end loads. Results are cached on disk. Each function is
/// thread-safe, and throws `kCompilation` with messages that name the user's own lines, or
/// `kUnavailable` if the compiler is not on this machine.
namespace tideline::compiler {

struct CompiledProgram {
  std::string code = {};
  ProgramDescription kernels = {};
  std::string module = {};  ///< With PTX: what resident kernels are made from.
};

/// The best level that this machine runs.
Processor this_processor();

/// The code is a serialized `HostCode`.
CompiledProgram compile_for_host(const Image& source, Processor processor, bool checks_bounds);

/// SPIR-V 1.2. `float_atomics` has the `FloatAtomics` of the device. Unless the device
/// `has_doubles`, constants are floats, and a kernel that still needs doubles is only described.
CompiledProgram compile_to_spirv(const Image& source, std::uint8_t float_atomics,
                                 bool checks_bounds, bool has_doubles = true);

/// PTX that every driver of CUDA 12 and later takes. `architecture` is 90 for sm_90.
CompiledProgram compile_to_ptx(const Image& source, int architecture, bool checks_bounds);

struct EmbeddedKernel {
  std::string_view module;  ///< A `CompiledProgram::module`.
  std::string_view name;

  friend auto operator<=>(const EmbeddedKernel&, const EmbeddedKernel&) = default;
};

/// PTX of a resident kernel, with blocks of up to `threads`. Its table calls `kernels` by their
/// positions.
std::string compile_resident(std::span<const EmbeddedKernel> kernels, std::size_t threads,
                             int architecture);

}  // namespace tideline::compiler
