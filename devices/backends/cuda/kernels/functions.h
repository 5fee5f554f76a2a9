#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/loader/launch_forms.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// Whether a kernel of `groups` should follow a kernel of `groups_before` by a programmatic edge.
///
/// An early entry point of one group lets its successor start at once. Blocks that then wait for
/// long must be few, so that successor must have one group too. Any other kernel lets its successor
/// start as its own blocks exit, which saves too little for a kernel that fills the device.
inline bool gains_from_early_start(const Context& context, std::size_t groups_before,
                                   std::size_t groups) {
  return groups == 1 || (groups_before != 1 && groups <= context.multiprocessors());
}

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

  /// The entry point that takes any launch.
  CUfunction general_handle() const { return entries_.general; }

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
  bool is_whole(const std::byte* arguments) const {
    return info_.portable->is_whole_launch(arguments);
  }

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
