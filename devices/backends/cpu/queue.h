#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "devices/hal/backend.h"

namespace tideline::cpu {

/// Hooks with which the `sim` back end injects faults and delays. An empty hook is not called.
struct QueueHooks {
  /// Called when a launch, a copy or a fill is enqueued; `kernel` is empty for a copy or a fill. If
  /// the hook throws, the command is rejected. If it returns a function, that function is called
  /// just before the command runs, and faults the queue if it throws.
  std::function<std::function<void()>(std::string_view kernel, std::size_t work_items)> on_command =
      nullptr;
  /// Called after each copy has run, before the next command.
  std::function<void(const StridedCopy&)> after_copy = nullptr;
};

/// An in-order queue whose work runs as jobs of `executor`. While it waits for an event it holds no
/// thread.
std::unique_ptr<backend::Queue> make_queue(std::shared_ptr<backend::HostExecutor> executor,
                                           QueuePriority priority, QueueHooks hooks = {});

}  // namespace tideline::cpu
