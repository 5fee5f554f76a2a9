#include "devices/backends/cpu/kernels/library.h"

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include <dlfcn.h>
#include <sys/mman.h>

#include "base/errors.h"
#include "devices/compiler/files.h"
#include "devices/compiler/host_library.h"
#include "devices/compiler/seal.h"

namespace tideline::cpu {
namespace {

using compiler::File;

bool is_loaded(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

/// The system's loader takes a path that it knows for the library that it already has, and
/// descriptors are reused. So each path spells a serial number in binary, in steps that lead
/// nowhere.
std::string unused_path_of(const File& file) {
  static constinit std::atomic<std::uint64_t> next_serial{1};
  for (;;) {
    std::string path = "/proc/self/fd/";
    for (std::uint64_t serial = next_serial++; serial != 0; serial /= 2)
      path += serial % 2 != 0 ? "./" : ".//";
    path += std::to_string(file.descriptor());
    if (!is_loaded(path)) return path;  // Another copy of Tideline may have used it.
  }
}

File to_memory_file(std::string_view image, const std::string& name) {
  const std::optional<std::string_view> library =
      compiler::unseal(image, compiler::host_library_label());
  if (!library) {
    raise(ErrorCode::kCompilation,
          "{} is not a host library of this version of Tideline, or is damaged; compile it again",
          name);
  }
  File file(memfd_create("tideline-kernels", MFD_CLOEXEC));
  if (!file.write_all(*library)) {
    raise(ErrorCode::kUnavailable, "cannot make a file in memory for {}: {}", name,
          compiler::last_system_error());
  }
  return file;
}

SharedLibrary open_library(const File& file, const std::string& name) {
  try {
    return SharedLibrary({unused_path_of(file)}, SharedLibrary::Lifetime::kObject);
  } catch (const Error& error) {
    raise(ErrorCode::kCompilation, "the host library {} does not load: {}", name, error.what());
  }
}

}  // namespace

Library::Library(std::string_view image, const std::string& name)
    : library_(open_library(to_memory_file(image, name), name)) {
  const auto& table = *library_.require<const host_abi::Library*>(host_abi::kLibrarySymbol);
  if (table.needs_avx2 && !compiler::has_avx2()) {
    raise(ErrorCode::kCompilation, "the host library {} needs a processor with AVX2", name);
  }
  for (const host_abi::Kernel* kernel : std::span(table.first, table.last)) {
    if (kernel != nullptr) kernels_.push_back(kernel);
  }
}

}  // namespace tideline::cpu
