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
  /// The entry points of one kernel, as compiler/format/protocol.h describes them. Only the first
  /// is never null.
  struct Entries {
    CUfunction general;
    CUfunction whole = nullptr;
    CUfunction early = nullptr;
  };

  Function(std::shared_ptr<const Module> module, const Entries& entries, backend::FunctionInfo info,
           std::vector<std::size_t> entry_offsets)
      : module_(std::move(module)), entries_(entries), entry_offsets_(std::move(entry_offsets)) {
    info_ = std::move(info);
  }

  /// The fastest entry point for a launch with these packed arguments.
  CUfunction handle(const std::byte* arguments) const {
    return entries_.whole != nullptr && is_whole(arguments) ? entries_.whole : entries_.general;
  }

  /// Where each parameter of the entry point is within the packed arguments. A portable kernel's
  /// entry point takes them all as one.
  const std::vector<std::size_t>& entry_offsets() const { return entry_offsets_; }

  /// The same kernel, which first waits for the one before it, and so can follow a programmatic
  /// edge. Null if there is none for these arguments.
  CUfunction early_handle(const std::byte* arguments) const {
    return entries_.early != nullptr && is_whole(arguments) ? entries_.early : nullptr;
  }

  /// Whether the driver has accepted a launch of it. It orders nothing.
  bool was_launched() const { return launched_.load(std::memory_order_relaxed); }
  void note_launch() const {
    if (!was_launched()) launched_.store(true, std::memory_order_relaxed);
  }

 private:
  bool is_whole(const std::byte* arguments) const;

  mutable std::atomic<bool> launched_{false};
  std::shared_ptr<const Module> module_;
  Entries entries_;
  std::vector<std::size_t> entry_offsets_;
};

/// Loads every kernel of the image now. Left to the first launch, that could synchronize the
/// context.
std::optional<backend::Functions> load_functions(const std::shared_ptr<Context>& context,
                                                 const Image& image, bool checks_bounds);

}  // namespace tideline::cuda
