#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "devices/backends/cuda/context/context.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// A size of a launch, which was checked against the device's limits, as the driver takes it.
inline unsigned narrow(std::size_t checked) { return static_cast<unsigned>(checked); }

class Module;

class Function final : public backend::Function {
 public:
  Function(std::shared_ptr<const Module> module, CUfunction handle, backend::FunctionInfo info,
           std::vector<std::size_t> entry_offsets, CUfunction early_handle)
      : module_(std::move(module)),
        handle_(handle),
        entry_offsets_(std::move(entry_offsets)),
        early_handle_(early_handle) {
    info_ = std::move(info);
  }

  CUfunction handle() const { return handle_; }

  /// Where each parameter of the entry point is within the packed arguments. A portable kernel's
  /// entry point takes them all as one.
  const std::vector<std::size_t>& entry_offsets() const { return entry_offsets_; }

  /// The same kernel, which first waits for the one before it, and so can follow a programmatic
  /// edge. Null if there is none.
  CUfunction early_handle() const { return early_handle_; }

  /// Whether the driver has accepted a launch of it. It orders nothing.
  bool was_launched() const { return launched_.load(std::memory_order_relaxed); }
  void note_launch() const {
    if (!was_launched()) launched_.store(true, std::memory_order_relaxed);
  }

 private:
  mutable std::atomic<bool> launched_{false};
  std::shared_ptr<const Module> module_;
  CUfunction handle_;
  std::vector<std::size_t> entry_offsets_;
  CUfunction early_handle_;
};

/// Loads every kernel of the image now. Left to the first launch, that could synchronize the
/// context.
std::optional<backend::Functions> load_functions(const std::shared_ptr<Context>& context,
                                                 const Image& image, bool checks_bounds);

}  // namespace tideline::cuda
