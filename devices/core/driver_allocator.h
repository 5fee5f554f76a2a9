#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <tideline/allocator.h>

#include "devices/hal/backend.h"

namespace tideline {

/// Takes each block straight from a back end. Thread-safe.
class DriverAllocator final : public Allocator {
 public:
  explicit DriverAllocator(std::shared_ptr<backend::Device> device) : device_(std::move(device)) {}

  /// Maps each later block of host memory for `guest` too, as far as the guest's driver can.
  void share_host_memory_with(std::shared_ptr<backend::Device> guest);

  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override;
  void deallocate(void* block) override;

 private:
  using Guests = std::vector<std::shared_ptr<backend::Device>>;
  struct Block {
    MemoryKind kind;
    std::vector<std::shared_ptr<void>> mappings = {};
  };

  Guests guests_for(MemoryKind kind);

  const std::shared_ptr<backend::Device> device_;
  std::mutex mutex_;
  Guests guests_;
  std::map<void*, Block> blocks_;
};

}  // namespace tideline
