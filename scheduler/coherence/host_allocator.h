#pragma once

#include <cstddef>
#include <memory>

#include "devices/core/device_memory.h"
#include "scheduler/ops/op_context.h"

namespace tideline::scheduler {

/// Allocates the host's copies of a runtime's buffers. Thread-safe.
class HostAllocator {
 public:
  explicit HostAllocator(OpContext& context);

  /// Memory that the devices copy to and from as fast as they can.
  std::shared_ptr<std::byte> allocate(std::size_t bytes, std::size_t alignment);
  /// The stall guard of the driver that `allocate` calls, or null.
  DriverStallGuard* stall_guard() const { return stall_guard_; }
  void close() { memory_.reset(); }

  /// The size of the host's physical memory.
  static std::size_t capacity();
  /// For a buffer that is too large for the host, and of which only parts are used: addresses whose
  /// pages take memory only once they are touched.
  static std::shared_ptr<std::byte> reserve(std::size_t bytes, std::size_t alignment);
  /// Throws if touching so many bytes would end the process.
  static void check_fit(std::size_t bytes);

 private:
  OpContext& context_;
  std::shared_ptr<DeviceMemory> memory_;
  DriverStallGuard* stall_guard_;
};

}  // namespace tideline::scheduler
