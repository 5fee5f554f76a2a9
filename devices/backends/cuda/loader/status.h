#pragma once

#include <string>

#include "devices/backends/cuda/loader/api.h"

namespace tideline::cuda {

/// As in "CUDA_ERROR_ILLEGAL_ADDRESS (an illegal memory access was encountered)".
std::string to_string(CUresult result);

[[noreturn]] void throw_status(CUresult result, const char* call);

inline void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw_status(result, call);
}

/// Only logs a failure. Calls that release something all fail after a fault, and at process exit.
void check_release(CUresult result, const char* call) noexcept;

}  // namespace tideline::cuda

/// Calls a function of the driver, and throws if it fails.
#define TIDELINE_CUDA(name, ...) ::tideline::cuda::check(api().name(__VA_ARGS__), #name)
#define TIDELINE_CUDA_RELEASE(name, ...) \
  ::tideline::cuda::check_release(api().name(__VA_ARGS__), #name)
