#pragma once

#include <memory>
#include <utility>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

class Event final : public backend::Event {
 public:
  /// `context` must be current.
  explicit Event(std::shared_ptr<Context> context)
      : context_(std::move(context)), handle_(context_->take_event()) {}
  ~Event() override { context_->give_back(handle_); }

  CUevent handle() const { return handle_; }

  bool query() override {
    const CurrentContext current(context_->handle());
    const CUresult result = api().cuEventQuery(handle_);
    if (result == CUDA_ERROR_NOT_READY) return false;
    check(result, "work on the GPU");
    return true;
  }

  void wait() override {
    const CurrentContext current(context_->handle());
    check(api().cuEventSynchronize(handle_), "work on the GPU");
  }

 private:
  const std::shared_ptr<Context> context_;
  CUevent handle_;
};

}  // namespace tideline::cuda
