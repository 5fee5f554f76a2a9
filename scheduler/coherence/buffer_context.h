#pragma once

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

#include "scheduler/coherence/external_buffers.h"
#include "scheduler/coherence/host_allocator.h"
#include "scheduler/coherence/publisher.h"
#include "scheduler/ops/op_context.h"

namespace tideline::scheduler {

/// What all buffers of one runtime share. Thread-safe.
class BufferContext {
 public:
  using Registration = std::list<BufferState*>::iterator;

  explicit BufferContext(OpContext& ops)
      : ops_(ops),
        has_device_memory_(std::ranges::any_of(ops.devices(), &Device::has_own_memory)) {}

  OpContext& ops() const { return ops_; }
  HostAllocator& host_allocator() { return host_allocator_; }
  ExternalBuffers& external_buffers() { return external_buffers_; }
  Publisher& publisher() { return publisher_; }

  /// Whether any device has memory of its own.
  bool has_device_memory() const { return has_device_memory_; }

  /// Whether any op has ever failed to write its bytes. Until then, nothing has to look for failed
  /// bytes. The failed op's edges order these two calls.
  bool has_failed_bytes() const { return has_failed_bytes_.load(std::memory_order_relaxed); }
  void note_failed_bytes() { has_failed_bytes_.store(true, std::memory_order_relaxed); }

  /// The size of all live buffers, as a hint.
  std::size_t total_bytes() const { return total_bytes_.load(std::memory_order_relaxed); }

  /// Held while a `Reservation` lives. It comes before the buffers' locks.
  std::mutex& reservation_mutex() { return reservation_mutex_; }

  /// The list of live buffers. `visit` must not wait for the lock of a buffer's hazards.
  Registration add(BufferState& buffer, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    total_bytes_.store(total_bytes() + bytes, std::memory_order_relaxed);
    return buffers_.insert(buffers_.end(), &buffer);
  }
  void remove(Registration registration, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    total_bytes_.store(total_bytes() - bytes, std::memory_order_relaxed);
    buffers_.erase(registration);
  }
  template <class Visit>
  void for_each_buffer(Visit visit) {
    const std::lock_guard lock(mutex_);
    for (BufferState* buffer : buffers_) visit(*buffer);
  }

 private:
  OpContext& ops_;
  const bool has_device_memory_;
  std::atomic<bool> has_failed_bytes_{false};
  HostAllocator host_allocator_{ops_};
  ExternalBuffers external_buffers_;
  Publisher publisher_{ops_};
  std::mutex reservation_mutex_;
  std::mutex mutex_;
  std::list<BufferState*> buffers_;
  std::atomic<std::size_t> total_bytes_{0};  // It changes under `mutex_`.
};

}  // namespace tideline::scheduler
