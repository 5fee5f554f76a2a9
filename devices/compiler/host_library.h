#pragma once

#include <cstddef>
#include <string>

#include "base/errors.h"
#include "devices/compiler/prelude/host_abi.h"

/// An `ImageFormat::kHostLibrary` is a shared library as in host_abi.h, with a seal after it: the
/// system's loader may crash on a damaged file.
namespace tideline::compiler {

inline std::string host_library_label() {
  return str_format("tideline-host-x86_64-{} ", host_abi::kVersion);
}

/// The most stack that a work-item's variables may take. The compiler refuses a kernel with more.
inline constexpr std::size_t kMaxPrivateBytes = std::size_t{128} << 10;

/// Whether this processor runs a library that `needs_avx2`.
inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

}  // namespace tideline::compiler
