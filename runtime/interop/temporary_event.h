#pragma once

#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {

/// Owns a temporary event. CUDA allows destroying an event while a stream still waits for it.
struct TemporaryEvent {
  ~TemporaryEvent() {
    if (handle != nullptr) TIDELINE_CUDA_RELEASE(cuEventDestroy, handle);
  }

  /// Creates the event in the current context, and records it in `stream`. Call it once.
  void record(CUstream stream) {
    TIDELINE_CUDA(cuEventCreate, &handle, CU_EVENT_DISABLE_TIMING);
    TIDELINE_CUDA(cuEventRecord, handle, stream);
  }

  CUevent handle = nullptr;
};

}  // namespace tideline::cuda
