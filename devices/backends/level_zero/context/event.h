#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "devices/backends/level_zero/context/context.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// Copies of fill patterns. Level Zero does not say when it reads a pattern.
using FillPatterns = std::vector<std::vector<std::byte>>;

/// An event from its context's `EventStore`.
class Event : public backend::Event {
 public:
  /// `counter_device` is as for `EventStore::take`.
  Event(std::shared_ptr<Context> context, ze_device_handle_t counter_device);
  ~Event() override;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  ze_event_handle_t handle() const { return pooled_.handle; }

  /// Appends a command that signals the event after all earlier commands of `list`.
  void append_to(ze_command_list_handle_t list) const;

  /// Keeps the immediate list that signals the event alive. Intel's driver writes to that list when
  /// the event is queried or reset, even if the list was destroyed.
  void keep(std::shared_ptr<const void> immediate_list) { signaller_ = std::move(immediate_list); }

  /// Readies an ordinary event for another signal. No list may still signal it or wait for it.
  void reset();

  /// Call it once that list is submitted. Keeps `patterns` and `inner_lists` alive, since the list
  /// may still read them.
  void on_submitted(FillPatterns& patterns, std::shared_ptr<const void> inner_lists = {}) noexcept;

  bool query() override;
  void wait() override;

 private:
  const std::shared_ptr<Context> context_;
  const EventStore::PooledEvent pooled_;
  bool is_submitted_ = false;
  FillPatterns patterns_;
  std::shared_ptr<const void> inner_lists_;
  std::shared_ptr<const void> signaller_;
};

}  // namespace tideline::level_zero
