#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// Checks that a task accesses its views as it declared. A view is not checked if it overlaps
/// another view of the same task with a different mode.
class AccessCheck {
 public:
  /// Construct before the task runs. Saves the read-only views, and fills the views that the task
  /// promises to overwrite with a pattern. `bindings` has an entry in host memory for each use.
  AccessCheck(std::span<const Use> uses, std::span<const Binding> bindings);

  /// Call after the task. Throws if a read-only view has changed, or if any of the pattern is left.
  void verify() const;

 private:
  struct Watch {
    std::size_t index;
    const BufferState* buffer;
    Binding place;
    bool is_read;
    std::vector<std::byte> before;
  };

  std::vector<Watch> watches_;
};

}  // namespace tideline::scheduler
