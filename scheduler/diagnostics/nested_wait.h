#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "base/registry.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// Makes a wait inside a task visible to the search for cycles, while this object lives. Only waits
/// that have lasted a while get one.
class NestedWait {
 public:
  NestedWait(Op& waiter, Op& awaited) : waiter_(waiter), awaited_(awaited) {
    Registry<NestedWait>::add(*this);
  }
  ~NestedWait() { Registry<NestedWait>::remove(*this); }
  NestedWait(const NestedWait&) = delete;
  NestedWait& operator=(const NestedWait&) = delete;

  /// How many there are in the process.
  static std::size_t count() { return Registry<NestedWait>::size(); }

  /// Each waiting task of `context`, with the op that it waits for. An `InlineWait` counts too.
  static std::vector<std::pair<OpRef, OpRef>> all(const OpContext& context);

  /// Whether some task has started, and every such task is waiting for another task or for a peer.
  /// An op that waits for its driver counts as making progress. The result is a snapshot.
  static bool all_started_tasks_wait(OpContext& context);

 private:
  bool is_within(const OpContext& context) const {
    return &waiter_->context() == &context && &awaited_->context() == &context;
  }

  const OpRef waiter_;
  const OpRef awaited_;
  const Op* const worker_op_ = Op::current();  // The piece, if the task is a plan's.
};

}  // namespace tideline::scheduler
