#pragma once

#include <memory>

#include "devices/backends/level_zero/queue.h"

namespace tideline::level_zero {

/// An asynchronous immediate list: each command goes to the device as it is appended.
class ImmediateQueue final : public Queue {
 public:
  /// `counter_events` says whether the device may signal counter-based events.
  ImmediateQueue(const Setup& setup, bool counter_events);

  QueueHandles handles() const override {
    return {.ordinal = setup().group.ordinal, .list = list_.get()};
  }

 private:
  ze_command_list_handle_t list() override { return list_.get(); }
  std::unique_ptr<Event> submit(FillPatterns& patterns) override;
  void drain() override;

  ze_device_handle_t counter_device_;
  const OwnedList list_;
};

}  // namespace tideline::level_zero
