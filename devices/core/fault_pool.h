#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "devices/hal/backend.h"

namespace tideline {

/// Records for the bounds faults of launches, in host memory that a device can write. They are not
/// the user's memory, so no allocator sees them. Thread-safe.
class FaultPool {
 public:
  struct GiveBack {
    void operator()(compiler::BoundsFault* fault) const;
    FaultPool* pool;
  };
  /// A lease must not outlive the pool, and must last until its launch has ended.
  using Lease = std::unique_ptr<compiler::BoundsFault, GiveBack>;

  explicit FaultPool(std::shared_ptr<backend::Device> device) : device_(std::move(device)) {}
  ~FaultPool();

  /// An empty record. Throws `kOutOfMemory`.
  Lease take();

 private:
  const std::shared_ptr<backend::Device> device_;
  std::mutex mutex_;
  std::vector<void*> blocks_;
  std::vector<compiler::BoundsFault*> free_;
};

}  // namespace tideline
