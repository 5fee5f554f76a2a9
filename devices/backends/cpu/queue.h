#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "devices/hal/backend.h"

namespace tideline::cpu {

/// For a queue that misbehaves on purpose. Each is called unless it is empty.
struct QueueHooks {
  /// When a launch, a copy or a fill is given; `kernel` is empty for the last two. If it throws,
  /// the command is refused. What it returns, unless empty, is called just ahead of the command's
  /// work, and if that throws, the queue has faulted.
  std::function<std::function<void()>(std::string_view kernel)> on_command = nullptr;
  /// In order with the work.
  std::function<void(const StridedCopy&)> after_copy = nullptr;
};

/// An in-order queue whose work runs as jobs of `executor`. While it waits for an event it holds no
/// thread.
std::unique_ptr<backend::Queue> make_queue(std::shared_ptr<backend::HostExecutor> executor,
                                           QueuePriority priority, QueueHooks hooks = {});

}  // namespace tideline::cpu
