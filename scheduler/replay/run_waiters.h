#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "scheduler/replay/run_state.h"

namespace tideline::scheduler {

/// The later ops that depend on a run. Each is held until it is known which ops stand for the tasks
/// that it needs, and then gets its edges. Not thread-safe. Its members need a `Trampoline`.
class RunWaiters {
 public:
  explicit RunWaiters(RunState& run) : run_(run) {}

  /// Takes over one hold of `op`. With no buffer in `use`, the op waits for all tasks.
  /// If it `follows` the run by the user's `.after()`, it also waits for all that the run followed.
  void add(const OpRef& op, const Use& use, bool follows = false);

  void on_lanes_started(planning::PieceId id);
  /// A task that the lanes were asked to watch has ended.
  void on_task_done(planning::PieceId id, std::uint32_t index);
  /// Looks again at the waiters for a piece's tasks, and at those for all tasks if they can go.
  void review(planning::PieceId id);
  void on_fallback() { resolve_again(waiters_.begin(), waiters_.end()); }

  /// Appends each waiter, with an op that it waits for.
  void add_waits(std::vector<std::pair<OpRef, OpRef>>& waits) const;

 private:
  struct Waiter {
    OpRef op;
    Use use;
    bool needs_one_task;  // It has nothing more to learn once that task has ended in a lane.
    bool follows = false;
  };
  /// By piece and index: the task that each waiter waits for. Those that wait for all come last.
  using Key = std::pair<planning::PieceId, std::uint32_t>;
  using Waiters =
      std::multimap<Key, Waiter, std::less<Key>, OpAllocator<std::pair<const Key, Waiter>>>;

  bool order_after_all(Op& op, bool follows);
  bool order_after_conflicts(Op& op, const Use& use);
  void resolve_again(Waiters::iterator first, Waiters::iterator last);

  RunState& run_;
  Waiters waiters_;
};

}  // namespace tideline::scheduler
