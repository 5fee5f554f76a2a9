#pragma once

#include <chrono>
#include <memory>
#include <utility>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// A CUDA event with timing enabled, which the context's recycled events lack.
class Timestamp final : public backend::Timestamp {
 public:
  /// `context` must be current.
  explicit Timestamp(std::shared_ptr<Context> context) : context_(std::move(context)) {
    TIDELINE_CUDA(cuEventCreate, &handle_, CU_EVENT_DEFAULT);
  }
  ~Timestamp() override { TIDELINE_CUDA_RELEASE(cuEventDestroy, handle_); }
  Timestamp(const Timestamp&) = delete;
  Timestamp& operator=(const Timestamp&) = delete;

  CUevent handle() const { return handle_; }

  std::chrono::nanoseconds since(const backend::Timestamp& earlier) const override {
    const CurrentContext current(context_->handle());
    float elapsed = 0;
    check(api().elapsed_time(&elapsed, static_cast<const Timestamp&>(earlier).handle_, handle_),
          "cuEventElapsedTime");
    return std::chrono::round<std::chrono::nanoseconds>(
        std::chrono::duration<double, std::milli>(elapsed));
  }

 private:
  const std::shared_ptr<Context> context_;
  CUevent handle_ = nullptr;
};

}  // namespace tideline::cuda
