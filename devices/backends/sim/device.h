#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

#include <tideline/sim.h>

#include "devices/backends/cpu/device.h"

namespace tideline::sim {

DeviceProperties properties();

/// The CPU back end posing as a GPU: it has memory and a driver of its own, and copy queues.
class Device final : public cpu::Device {
 public:
  Device(const DeviceSpec& spec, const SimOptions& options);
  ~Device() override;

  const void* wait_domain() const override;
  /// Only tests close it.
  DriverStallGuard* stall_guard() const override;
  bool enable_access(backend::Device&) override { return options_.peer_access; }
  /// The tasks then run in this device's queue, where their own device could not inject faults or
  /// take its time.
  bool can_replay_for(backend::Device&) override { return !options_.inject && !options_.duration; }
  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override;
  void deallocate(void* block, MemoryKind kind) noexcept override;
  std::unique_ptr<backend::Queue> create_queue(const QueueOptions& options) override;

 private:
  /// What is to happen ahead of a command, unless that is refused.
  std::function<void()> decide(const SimCommand& command, std::chrono::microseconds delay);
  /// Returns once the device has spent `duration` on this command, after the commands before it.
  void occupy(std::chrono::nanoseconds duration);
  bool owns(const void* pointer) const;
  void damage_if_from_peer(const StridedCopy& copy) const;

  const DeviceSpec spec_;
  const std::string name_;
  const SimOptions options_;
  std::atomic<std::uint64_t> queues_{0};
  std::atomic<bool> is_lost_{false};

  mutable std::mutex mutex_;
  std::chrono::steady_clock::time_point busy_until_;
  /// Of device memory: the start of each, under its end.
  std::map<const void*, const void*> blocks_;
};

}  // namespace tideline::sim
