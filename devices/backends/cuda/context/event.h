#pragma once

#include <memory>
#include <utility>

#include "devices/backends/cuda/context/context.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

class Event final : public backend::Event {
 public:
  /// The event is made for polling all the same, if the GPU has too many for sleeping on.
  explicit Event(std::shared_ptr<Context> context, EventUse use = EventUse::kPolling)
      : context_(std::move(context)),
        permit_(use == EventUse::kSleeping ? context_->gpu_load().permit_sleeping_event()
                                           : nullptr),
        handle_(context_->take_event(this->use())) {}
  ~Event() override { context_->give_back(handle_, use()); }

  CUevent handle() const { return handle_; }

  bool query() override;
  /// An event that is made for polling is noticed a few per cent of the wait late.
  void wait() override;

 private:
  EventUse use() const { return permit_ ? EventUse::kSleeping : EventUse::kPolling; }

  const std::shared_ptr<Context> context_;
  const GpuLoad::Permit permit_;
  CUevent handle_;
};

}  // namespace tideline::cuda
