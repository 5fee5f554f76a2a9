#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "devices/backends/cuda/context/context.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// A kernel that does several small copies at once. In a CUDA Graph, a copy node between two
/// kernels takes longer than such a kernel does. Thread-safe.
class CopyKernel {
 public:
  /// The first call stalls the driver.
  void load(const std::shared_ptr<Context>& context) noexcept;

  /// As `backend::Device::merge_copies`. It does no copy until `load` has succeeded.
  std::size_t merge(std::span<const StridedCopy> copies, backend::CommandSink& sink) const;

 private:
  std::mutex loading_;
  std::atomic<bool> is_loaded_{false};
  backend::Functions functions_;  // For one copy, and for several.
};

}  // namespace tideline::cuda
