#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// Compares what a task does to its views with what it declared. A view that overlaps another of
/// the task's, with another mode, is left out.
class AccessCheck {
 public:
  /// Before the task: notes what it reads, and marks what it promises to overwrite. There is a
  /// binding for each use, in the host's memory.
  AccessCheck(std::span<const Use> uses, std::span<const Binding> bindings);

  /// After the task. Throws if a view that it only reads has changed, or if a mark is still there.
  void verify() const;

 private:
  struct Watch {
    std::size_t index;
    Binding place;
    bool is_read;
    std::vector<std::byte> before;
  };

  std::vector<Watch> watches_;
};

}  // namespace tideline::scheduler
