#pragma once

#include <memory>

#include "devices/backends/level_zero/gatherer.h"
#include "devices/backends/level_zero/queue.h"

namespace tideline::level_zero {

/// An asynchronous immediate list: each command goes to the device as it is appended, unless the
/// `Gatherer` has it.
class ImmediateQueue final : public Queue {
 public:
  /// `counter_events` says whether the device may signal counter-based events.
  ImmediateQueue(const Setup& setup, bool counter_events);

  QueueHandles handles() const override {
    return {.ordinal = setup().group.ordinal, .list = list_.get()};
  }

  /// Appends a command that signals `event` after all earlier commands.
  void signal(Event& event);

  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) override;
  std::size_t max_fill_pattern() const override;
  void allow_gathering(bool is_allowed) noexcept override { gatherer_.allow(is_allowed); }

 private:
  ze_command_list_handle_t list() override;
  ze_command_list_handle_t list_for_launch() override;
  void release_patterns_if_idle();
  std::unique_ptr<Event> submit(FillPatterns& patterns) override;
  void drain() override;

  ze_device_handle_t counter_device_;
  /// Events share it. Each of them keeps the context alive for longer.
  const std::shared_ptr<OwnedList::element_type> list_;
  Gatherer gatherer_;
  /// Intel's driver keeps memory for each fill pattern of more than one byte, until the host finds
  /// the list idle by synchronizing with it. This counts those patterns.
  std::size_t driver_patterns_ = 0;
  bool ends_with_event_ = false;
};

}  // namespace tideline::level_zero
