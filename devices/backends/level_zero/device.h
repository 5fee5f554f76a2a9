#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include <tideline/level_zero.h>

#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// A device or a sub-device, in one context.
class Device final : public backend::Device {
 public:
  Device(std::shared_ptr<Context> context, const Hardware& hardware);

  DeviceHandles handles() const {
    return {context_->driver().handle, hardware_.handle, context_->handle()};
  }

  const DeviceProperties& properties() const override { return hardware_.properties; }
  const void* wait_domain() const override { return context_.get(); }
  const void* function_domain() const override { return key_; }
  bool enable_access(backend::Device& peer) override;
  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override;
  void deallocate(void* block, MemoryKind kind) noexcept override;
  std::shared_ptr<void> map_host_memory(void* pages, std::size_t bytes) override;
  bool reaches_host_memory(const void* address) const override {
    return context_->allocations().find(address).has_value();
  }
  std::unique_ptr<backend::Queue> create_queue(const QueueOptions& options) override;
  std::unique_ptr<backend::Recording> create_recording(const ReplayOptions& options) override;
  bool can_replay_for(backend::Device& peer) override;
  std::optional<backend::Functions> load(const Image& image, bool checks_bounds) override;

 private:
  void* allocate_from_driver(std::size_t bytes, std::size_t alignment, MemoryKind kind) const;

  const std::shared_ptr<Context> context_;
  const Hardware& hardware_;
  const void* const key_;
  const bool counter_events_;
};

}  // namespace tideline::level_zero
