#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "devices/backends/cuda/context/event.h"

namespace tideline::cuda::resident {

/// Pinned memory through which large tables go to the device. From pageable memory, they would fill
/// the stream and block the caller. It keeps as many blocks of each size as were ever in flight,
/// since to free one waits for the GPU. Thread-safe.
class Staging {
 public:
  explicit Staging(std::shared_ptr<Context> context) : context_(std::move(context)) {}
  ~Staging();

  /// Enqueues a copy, and has read `bytes` when it returns. The context must be current.
  void send(std::span<const std::byte> bytes, CUdeviceptr to, CUstream stream);

 private:
  struct Free {
    void operator()(void* memory) const;
  };
  struct Block {
    std::unique_ptr<void, Free> memory;
    std::size_t size;
    std::unique_ptr<Event> sent;
  };

  Block& idle_block(std::size_t size);

  const std::shared_ptr<Context> context_;
  std::mutex mutex_;
  std::vector<Block> blocks_;
};

}  // namespace tideline::cuda::resident
