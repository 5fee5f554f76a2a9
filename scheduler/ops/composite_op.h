#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/ops/use.h"

namespace tideline::scheduler {

class Op;
class OpRef;

/// Many tasks that stand in their buffers' hazards as one *summary op*, which ends after all of
/// them. An op that conflicts with the summary op does not depend on it. It asks the composite to
/// find the tasks that it really depends on. `Run` and `TaskGroup` implement it. Thread-safe.
class CompositeOp {
 public:
  virtual ~CompositeOp() = default;

  /// Holds `op` until it depends on each task that conflicts with the access. `op` must be held or
  /// being built. Any lock may be held. Needs a `Trampoline`.
  virtual void order(Op& op, BufferState& buffer, const Region& region, AccessMode mode) = 0;
  /// The same, for an op that depends on every task.
  virtual void order_after_all(Op& op) = 0;

  /// Skips each task that can still be skipped, and returns whether there was any.
  virtual bool cancel() = 0;
  /// As `Task::withdraw` on `handle`. See `Withdrawal`.
  virtual bool withdraw(Op& /*handle*/) { return false; }

  /// If so, the queues report the end of the handle's predecessors at once only after `on_awaited`.
  virtual bool is_awaited_lazily() const { return false; }
  /// Something has begun to wait for the handle. No op's lock may be held.
  virtual void on_awaited() {}

  /// What a `WaitForGraph` cannot see from the edges.
  struct HiddenWaits {
    std::vector<OpRef> own_ops;
    std::vector<std::pair<OpRef, OpRef>> waits;  ///< Each op with an op that it waits for.
  };
  virtual HiddenWaits hidden_waits() = 0;
  /// A line for each unfinished task that has no op of its own, up to `most` lines.
  virtual std::vector<std::string> describe_tasks(std::size_t most) = 0;

  /// For a composite that may be in a deadlock: makes each task wait only for its own predecessors.
  /// With `lifts_limits`, the run is also freed from its plan's `max_in_flight`. Returns whether
  /// that changed anything. Needs a `Trampoline`.
  virtual bool relax(bool lifts_limits) = 0;
};

}  // namespace tideline::scheduler
