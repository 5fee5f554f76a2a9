#pragma once

#include <cstddef>
#include <memory>

#include "tests/level_zero_driver/devices.h"

namespace tideline::test_driver {

/// Device memory is mapped twice. The application has an address that faults, and commands use the
/// other.
struct Allocation : Object {
  ~Allocation() override;

  ze_memory_type_t type = ZE_MEMORY_TYPE_UNKNOWN;
  Device* device = nullptr;  ///< Null for host memory.
  std::size_t bytes = 0;
  std::byte* address = nullptr;
  std::byte* contents = nullptr;
  bool is_borrowed = false;  ///< The pages are the application's.
};

/// Memory as a command sees it.
struct Reach {
  std::byte* contents = nullptr;
  std::shared_ptr<Allocation> allocation = nullptr;  ///< Null for memory that is not the context's.

  bool is_device_memory() const { return allocation && allocation->type == ZE_MEMORY_TYPE_DEVICE; }
};

/// Checks that a command of `device` may use `bytes` at `address`.
Reach reach(const Context& context, const Device& device, const void* address, std::size_t bytes);

/// While this object lives, the calling thread runs a kernel. The kernel may follow pointers that
/// were not its arguments if it asked for indirect access. Made and destroyed under the lock.
class KernelAccess {
 public:
  KernelAccess(const Context& context, const Device& device, bool indirect);
  ~KernelAccess();

  /// Lets the kernel use the application's own address of `allocation`.
  void open(std::shared_ptr<Allocation> allocation);

 private:
  const Context& context_;
  const Device& device_;
  bool indirect_;
  std::vector<std::shared_ptr<Allocation>> opened_;
};

}  // namespace tideline::test_driver
