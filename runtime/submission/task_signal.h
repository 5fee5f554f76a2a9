#pragma once

#include <cstdint>

#include <tideline/task.h>

#include "timeline/host_signal.h"

namespace tideline {

/// A timeline that tracks the progress of one task. A wait for `kEnded` can be replaced with an
/// edge from the task, which a device can wait for without the host.
class TaskSignal final : public HostSignal {
 public:
  static constexpr std::uint64_t kEnqueued = 1;
  static constexpr std::uint64_t kEnded = 2;

  TaskSignal() : HostSignal(0) {}

  Task task;
};

}  // namespace tideline
