// Preloaded into a program, this poses as a machine that lacks parts of the vendors' software.
//   TIDELINE_TEST_HIDDEN_LIBRARY  a library that `dlopen` does not find
//   TIDELINE_TEST_CUDA_INIT       a number: NVIDIA's driver is there, and `cuInit` returns that

#include <cstdlib>
#include <string>
#include <string_view>

#include <dlfcn.h>

#include "devices/backends/cuda/loader/api.h"

namespace {

constexpr const char* kInitResult = "TIDELINE_TEST_CUDA_INIT";

const char* own_file() {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&own_file), &library);
  return library.dli_fname;
}

int init_result() {
  const char* text = std::getenv(kInitResult);
  return text != nullptr ? std::stoi(text) : CUDA_ERROR_UNKNOWN;
}

}  // namespace

#pragma GCC visibility push(default)

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" void* dlopen(const char* file, int flags) noexcept {
  const auto real = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_NEXT, "dlopen"));
  const std::string_view name = file != nullptr ? file : "";
  const char* hidden = std::getenv("TIDELINE_TEST_HIDDEN_LIBRARY");
  if (hidden != nullptr && name == hidden)
    return real(("/nonexistent/" + std::string(name)).c_str(), flags);
  if (name == "libcuda.so.1" && std::getenv(kInitResult) != nullptr) return real(own_file(), flags);
  return real(file, flags);
}

// Every function fails as `cuInit` does. The second level lets cuda.h add its version to a name.
#define TIDELINE_QUOTE(name) #name
#define TIDELINE_DEFINE(name)                     \
  int failing_##name() asm(TIDELINE_QUOTE(name)); \
  int failing_##name() { return init_result(); }
TIDELINE_CUDA_FUNCTIONS(TIDELINE_DEFINE)
int failing_elapsed_time() asm("cuEventElapsedTime");
int failing_elapsed_time() { return init_result(); }

#pragma GCC visibility pop
