#include "scheduler/replay/run_waiters.h"

#include <functional>

#include "scheduler/ops/withdrawal.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::NodeId;
using planning::PieceId;
using Phase = PieceState::Phase;

void RunWaiters::add(const OpRef& op, const Use& use, bool follows) {
  if (use.buffer == nullptr ? order_after_all(*op, follows) : order_after_conflicts(*op, use))
    op->release_hold();
}

/// This function and the next return false if they keep the op for later.
bool RunWaiters::order_after_all(Op& op, bool follows) {
  if (run_.is_open()) {
    waiters_.emplace(std::pair(kNone, 0), Waiter{OpRef(op), {}, false, follows});
    return false;
  }
  if (follows && run_.is_withdrawn) Withdrawal::pass_on(*run_.handle, op);
  if (run_.fallback || run_.pieces.empty()) {
    op.add_late_dependency(*run_.summary, EdgeKind::kData);
  } else {
    for (const OpRef& piece : run_.pieces.last_ops())
      op.add_late_dependency(*piece, EdgeKind::kData);
  }
  return true;
}

bool RunWaiters::order_after_conflicts(Op& op, const Use& use) {
  if (run_.fallback) return run_.fallback->order(op, use), true;
  // A conflicting task is open if it has not ended and its piece may still be withdrawn. The op is
  // looked at again when the latest such task closes, since the others have mostly closed by then.
  NodeId latest_open = kNone;
  bool has_several = false;
  SmallVector<std::pair<Op*, EdgeKind>, 4> predecessors;
  const auto note = [&](NodeId node, EdgeKind kind) {
    const PieceState& piece = run_.pieces.of(node);
    if (piece.phase == Phase::kFinal) return predecessors.push_back({piece.op.get(), kind});
    if (piece.phase == Phase::kRunning && run_.pieces.has_ended(node)) {
      if (op.trace_id() != 0)
        op.context().tracer().on_dependency(piece.op->trace_id(), op.trace_id());
      return;
    }
    has_several |= latest_open != kNone && latest_open != node;
    if (latest_open == kNone || node > latest_open) latest_open = node;
  };
  run_.boundary.for_each_conflict(use, std::ref(note));
  if (latest_open == kNone) {
    for (const auto& [piece, kind] : predecessors) op.add_late_dependency(*piece, kind);
    return true;
  }
  const std::pair task(run_.plan->layout().piece_of[latest_open],
                       run_.pieces.index_of(latest_open));
  if (Lanes* const lanes = run_.pieces.of(latest_open).lanes.get()) lanes->watch(task.second);
  const bool needs_one_task = !has_several && predecessors.empty() && op.trace_id() == 0;
  waiters_.emplace(task, Waiter{OpRef(op), use, needs_one_task});
  return false;
}

void RunWaiters::on_lanes_started(PieceId id) {
  for (auto waiter = waiters_.lower_bound({id, 0});
       waiter != waiters_.end() && waiter->first.first == id; ++waiter)
    run_.pieces[id].lanes->watch(waiter->first.second);
}

void RunWaiters::on_task_done(PieceId id, std::uint32_t index) {
  // The task has ended, so no waiter comes back to it.
  while (const auto entry = waiters_.extract({id, index})) {
    Waiter& waiter = entry.mapped();
    waiter.needs_one_task ? waiter.op->release_hold() : add(waiter.op, waiter.use);
  }
}

void RunWaiters::review(PieceId id) {
  resolve_again(waiters_.lower_bound({id, 0}),
                run_.is_open() ? waiters_.lower_bound({id + 1, 0}) : waiters_.end());
}

void RunWaiters::resolve_again(Waiters::iterator first, Waiters::iterator last) {
  SmallVector<Waiter, 4> taken;
  for (auto entry = first; entry != last; ++entry) taken.push_back(std::move(entry->second));
  waiters_.erase(first, last);
  for (Waiter& waiter : taken) add(waiter.op, waiter.use, waiter.follows);
}

void RunWaiters::add_waits(std::vector<std::pair<OpRef, OpRef>>& waits) const {
  for (const auto& [task, waiter] : waiters_)
    waits.emplace_back(waiter.op, task.first != kNone ? run_.pieces[task.first].op : run_.handle);
}

}  // namespace tideline::scheduler
