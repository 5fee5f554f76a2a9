#include "scheduler/replay/run_monitor.h"

#include <algorithm>
#include <utility>

#include "base/label.h"

namespace tideline::scheduler {

using planning::NodeId;
using Phase = PieceState::Phase;

RunMonitor::Report RunMonitor::look(Deadline now, SlotLease& lease, bool may_yield) {
  const bool is_in_the_way = may_yield && yield_if_idle(now, lease);
  if (!run_.is_open() || run_.is_withdrawn || (run_.start && !run_.start->is_retired()) ||
      lease.is_waiting())
    return {is_in_the_way};
  for (planning::PieceId id = 0; id < run_.pieces.size(); ++id) {
    // The lanes may have missed a watch.
    if (run_.pieces[id].phase == Phase::kRunning) waiters_.review(id);
  }
  if (!detector_)
    detector_ = std::make_unique<HoldUpDetector>(*run_.plan, run_.boundary, run_.pieces, now);
  const HoldUpDetector::Finding finding = detector_->look(now);
  is_blocked_ = finding == HoldUpDetector::Finding::kBlocked;
  return {is_in_the_way || finding == HoldUpDetector::Finding::kNothingYet,
          finding == HoldUpDetector::Finding::kHeldUp};
}

void RunMonitor::on_piece_admitted() {
  if (std::exchange(is_blocked_, false)) run_.plan->scheduler().watchdog().wake();
}

/// Returns whether the run had a slot that another run was waiting for.
bool RunMonitor::yield_if_idle(Deadline now, SlotLease& lease) {
  const std::optional<Deadline::duration> limit = lease.idle_limit();
  if (!limit || !is_idle()) return idle_since_.reset(), limit.has_value();
  if (!idle_since_) idle_since_ = now;
  if (now - *idle_since_ > *limit) lease.yield();
  return true;
}

/// Whether all that is left of the run waits for ops outside it.
bool RunMonitor::is_idle() const {
  // An op that was admitted may be held again, but only until its data has come.
  const auto is_inactive = [](const PieceState& piece) {
    const bool is_admitted = piece.phase != Phase::kHeld && piece.phase != Phase::kWithdrawn;
    return piece.op->is_retired() || (!is_admitted && piece.op->is_held());
  };
  return std::ranges::all_of(run_.pieces, is_inactive) &&
         (!run_.fallback || run_.fallback->is_idle());
}

std::vector<std::string> RunMonitor::describe_tasks(std::size_t most) const {
  std::vector<std::string> lines;
  if (run_.fallback || run_.is_withdrawn) return lines;
  const Plan& plan = *run_.plan;
  const planning::Layout& layout = plan.layout();
  const PieceStates& pieces = run_.pieces;
  const auto label = [&](NodeId node) {
    return task_label(plan.graph().name(node), plan.graph().nodes[node].location,
                      plan.device(layout.device_of(node)).name());
  };
  for (NodeId node = 0; node < plan.graph().size() && lines.size() < most; ++node) {
    if (pieces.of(node).op->is_task() || pieces.has_ended(node)) continue;
    const auto earlier = std::ranges::find_if_not(
        layout.predecessors[node], [&](NodeId other) { return pieces.has_ended(other); });
    const bool is_in_lane = pieces.of(node).phase == Phase::kRunning;
    lines.push_back(label(node) + (earlier != layout.predecessors[node].end()
                                       ? " waits for " + label(*earlier)
                                   : !is_in_lane            ? " goes with its piece"
                                   : pieces.has_begun(node) ? " is running"
                                                            : " is ready, and waits for a thread"));
  }
  return lines;
}

}  // namespace tideline::scheduler
