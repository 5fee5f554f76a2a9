#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "scheduler/replay/piece_states.h"
#include "scheduler/replay/run_boundary.h"

namespace tideline::scheduler {

/// The rest of a run, as eager tasks. Each task that has not begun becomes an op of its own, in
/// hazards that are local to the run. A task that is running in a lane gets a *proxy op*, which
/// stands for it in those hazards. Not thread-safe.
class TaskwiseFallback {
 public:
  /// What the fallback needs of its run.
  struct Hooks {
    /// Creates the op of a task, with the dependencies that the whole run has, and with explicit
    /// edges from some ops. It is not committed.
    std::function<Op&(planning::NodeId, std::span<Op* const>)> create_task;
    /// Creates the proxy op of a task, and commits it as running.
    std::function<Op&(planning::NodeId)> create_proxy;
  };

  /// Withdraws every task that has not begun from its piece, and starts it anew. Needs a
  /// `Trampoline`.
  TaskwiseFallback(const Plan& plan, const BindingTable& table, const RunBoundary& boundary,
                   PieceStates& pieces, const Hooks& hooks);

  /// By node: the op that stands for the task, or null if there is nothing left of the task.
  const std::vector<OpRef>& ops() const { return ops_; }

  /// Makes a later `op`, which is held, depend on the tasks that conflict with `use`.
  void order(Op& op, const Use& use);

  /// The op of a task has got the run's slot.
  void note_admitted(Op& op) { admitted_.emplace_back(op); }
  /// Whether each task has ended, or is waiting and has not got the slot.
  bool is_idle() const;

  /// Null unless the task has a proxy op and has not returned.
  Op* proxy_of(planning::NodeId node) const;
  /// Forgets the proxy ops whose tasks have returned. The caller must release their ends.
  std::vector<OpRef> take_returned_proxies(const PieceStates& pieces);

  /// Keeps a closure that a task with a proxy op has called, and may use until its deferred end.
  void keep(std::shared_ptr<Body> closure) { closures_.push_back(std::move(closure)); }

 private:
  void inherit_failed_fetches(Op& op, const std::unordered_set<const Op*>& earlier);
  Hazards& hazards_of(BufferState& buffer);

  std::unordered_map<BufferState*, Hazards> hazards_;
  std::vector<OpRef> ops_;
  std::vector<OpRef> admitted_;
  std::map<planning::NodeId, OpRef> proxies_;
  std::vector<std::shared_ptr<Body>> closures_;
};

}  // namespace tideline::scheduler
