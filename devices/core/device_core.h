#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include <tideline/device_context.h>

#include "base/process.h"
#include "devices/core/device_memory.h"
#include "devices/core/fault_pool.h"
#include "devices/hal/backend.h"
#include "timeline/device_timeline.h"

namespace tideline {

/// The state of an open device, which its `DeviceContext`, its queues and the scheduler share.
/// Thread-safe.
class DeviceCore {
 public:
  /// The fields of `DeviceStatistics`. They order nothing, so they are relaxed.
  struct Counters {
    std::atomic<std::uint64_t> transfers{0};
    std::atomic<std::uint64_t> transfer_bytes{0};
    std::atomic<std::uint64_t> evictions{0};
    std::atomic<std::uint64_t> launches{0};
    std::atomic<std::uint64_t> events{0};
    std::atomic<std::uint64_t> waits{0};
  };

  DeviceCore(const DeviceSpec& spec, std::shared_ptr<backend::Device> device,
             const DeviceOptions& options);
  ~DeviceCore() { device_->close(); }

  const DeviceSpec& spec() const { return spec_; }
  const std::string& name() const { return name_; }
  const DeviceProperties& properties() const { return device_->properties(); }
  backend::Device& backend() const { return *device_; }
  const std::shared_ptr<backend::Device>& shared_backend() const { return device_; }
  DeviceMemory& memory() const { return *memory_; }
  std::shared_ptr<Allocator> allocator() const { return {memory_, &memory_->allocator()}; }
  DeviceTimeline& timeline() { return timeline_; }
  Counters& counters() { return counters_; }

  /// Whether the device's tasks work on memory other than the host's.
  bool has_own_memory() const { return spec_.backend != Backend::kCpu; }

  /// Whether its portable kernels are built with bounds checks.
  bool checks_bounds() const { return checks_bounds_; }
  FaultPool& faults() { return faults_; }

  bool can_wait_for(const DeviceCore& other) const {
    return device_->wait_domain() == other.device_->wait_domain();
  }

  /// Whether the driver says that this device's queues can copy from and to the memory of `other`.
  bool claims_access_to(const DeviceCore& other) const {
    return can_wait_for(other) && device_->enable_access(*other.device_);
  }

 private:
  const ForkGuard fork_guard_;
  const DeviceSpec spec_;
  const std::string name_;
  const std::shared_ptr<backend::Device> device_;
  const std::shared_ptr<DeviceMemory> memory_;
  const bool checks_bounds_;
  FaultPool faults_{device_};
  Counters counters_;
  DeviceTimeline timeline_;
};

}  // namespace tideline
