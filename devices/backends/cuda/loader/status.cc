#include "devices/backends/cuda/loader/status.h"

#include "base/errors.h"
#include "base/logging.h"

namespace tideline::cuda {

std::string to_string(CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (api().cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      api().cuGetErrorString(result, &text) != CUDA_SUCCESS) {
    return str_format("CUDA error {}", static_cast<int>(result));
  }
  return str_format(
      "{} ({}{})", name, text,
      result == CUDA_ERROR_ASSERT
          ? ": a native kernel's, or that a task of a resident kernel waits no longer "
            "than ReplayOptions::wait_limit; see standard error"
          : "");
}

void throw_status(CUresult result, const char* call) {
  raise(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
        "{} failed with {}", call, to_string(result));
}

void check_release(CUresult result, const char* call) noexcept {
  if (result != CUDA_SUCCESS) log(LogLevel::kDebug, "{} failed with {}", call, to_string(result));
}

}  // namespace tideline::cuda
