#pragma once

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
  /// Does nothing after the first call.
  void load(const std::shared_ptr<Context>& context);

  /// As `backend::Device::merge_copies`. Call `load` first.
  std::size_t merge(std::span<const StridedCopy> copies, backend::CommandSink& sink) const;

 private:
  std::once_flag loaded_;
  std::shared_ptr<const backend::Function> function_;
};

}  // namespace tideline::cuda
