#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "devices/backends/cuda/context/context.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// A kernel that does several small copies at once, or a small fill. In a CUDA Graph, a node of
/// another kind between two kernels takes longer than such a kernel does. And only launches can be
/// part of a burst, or be disabled by a gate. Thread-safe.
class CopyKernel {
 public:
  /// The first call stalls the driver.
  void load(const std::shared_ptr<Context>& context) noexcept;

  /// As `backend::Device::merge_copies`. It does no copy until `load` has succeeded.
  std::size_t merge(std::span<const StridedCopy> copies, backend::CommandSink& sink) const;

  /// Returns false, and does nothing, if the fill does not suit the kernel.
  bool fill(void* to, std::size_t bytes, std::span<const std::byte> pattern,
            backend::CommandSink& sink) const;

 private:
  std::mutex loading_;
  std::atomic<bool> is_loaded_{false};
  CUdevice device_ = 0;
  backend::Functions functions_;  // For one copy, and for several.
};

}  // namespace tideline::cuda
