#pragma once

#include <memory>
#include <utility>

#include "devices/backends/cuda/context/context.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

class Event final : public backend::Event {
 public:
  explicit Event(std::shared_ptr<Context> context, EventUse use = EventUse::kPolling)
      : context_(std::move(context)), use_(use), handle_(context_->take_event(use)) {}
  ~Event() override { context_->give_back(handle_, use_); }

  CUevent handle() const { return handle_; }

  bool query() override;
  /// An event that is made for polling is noticed a few per cent of the wait late.
  void wait() override;

 private:
  const std::shared_ptr<Context> context_;
  const EventUse use_;
  CUevent handle_;
};

}  // namespace tideline::cuda
