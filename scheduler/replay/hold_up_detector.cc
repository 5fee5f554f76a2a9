#include "scheduler/replay/hold_up_detector.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "scheduler/ops/callback_op.h"
#include "scheduler/planning/scratch.h"

namespace tideline::scheduler {
namespace {

using namespace std::chrono_literals;
using planning::NodeId;
using Phase = PieceState::Phase;

/// How long a run may stand still while none of its tasks is running.
constexpr Deadline::duration kPatience = 20ms;
/// A task of the run itself is far more likely to be slow than to be waiting for a later task.
constexpr Deadline::duration kPatienceWithOwnTasks = 1s;
/// Counting a piece's tasks pulls its state out of the workers' caches, which short runs are
/// spared.
constexpr Deadline::duration kLeastPause = 4ms;

}  // namespace

HoldUpDetector::Finding HoldUpDetector::look(Deadline now) {
  if (now - last_look_ < kLeastPause) return Finding::kNothingYet;
  last_look_ = now;
  // Several times the cost of a fallback, so that a fallback adds little to the wait so far.
  Deadline::duration extra_patience = {};
  std::size_t left =
      std::ranges::count_if(probes_, [](const auto& probe) { return !probe.second->is_retired(); });
  bool is_busy = false;
  for (planning::PieceId id = 0; id < pieces_.size(); ++id) {
    const PieceState& piece = pieces_[id];
    std::size_t tasks = piece.phase == Phase::kRunning ? piece.lanes->unclaimed() : 0;
    if (piece.phase == Phase::kHeld) tasks = plan_.layout().pieces[id].size();
    left += tasks;
    extra_patience += tasks * (plan_.device_of(id).has_own_memory() ? 20us : 2us);
    is_busy |= piece.phase != Phase::kHeld && !piece.op->is_retired();
  }
  if (std::exchange(last_left_, left) != left) {
    last_progress_ = now;
    plan_.scheduler().watchdog().note_progress();
  }
  if (now - last_progress_ < kPatience) return Finding::kNothingYet;
  // The workers of a piece may all be blocked in tasks, and then the executor has other threads.
  for (const PieceState& piece : pieces_) {
    if (piece.phase == Phase::kRunning) piece.lanes->call_extra_worker();
  }
  if (now - last_progress_ < (is_busy ? kPatienceWithOwnTasks : kPatience) + extra_patience)
    return Finding::kNothingYet;
  if (find_ready_task()) return Finding::kHeldUp;
  return is_busy || last_left_ != left ? Finding::kNothingYet : Finding::kBlocked;
}

/// Starts the probes that are missing, and counts them in `last_left_`.
bool HoldUpDetector::find_ready_task() {
  const planning::Layout& layout = plan_.layout();
  // Nobody outside the run waits for a node that planning has added, or that uses only scratch. So
  // such a node is not a reason to fall back, and counts as ended once it is ready.
  std::vector<bool> has_ended(plan_.graph().size());
  for (NodeId node = 0; node < has_ended.size(); ++node) {
    has_ended[node] = pieces_.has_ended(node);
    if (pieces_.of(node).phase != Phase::kHeld ||
        !std::ranges::all_of(layout.predecessors[node],
                             [&](NodeId other) { return has_ended[other]; }))
      continue;
    if (plan_.is_added(node) || planning::bytes_if_only_scratch(plan_.graph(), node) != 0) {
      has_ended[node] = true;
    } else if (const auto probe = probes_.find(node); probe != probes_.end()) {
      if (probe->second->is_retired()) return true;
    } else {
      const OpRef started = start_probe(node);
      if (!started) return true;
      probes_.emplace(node, started);
      ++last_left_;
    }
  }
  return false;
}

/// Returns null if the task has no predecessor left.
OpRef HoldUpDetector::start_probe(NodeId node) {
  std::vector<std::pair<Op*, Use>> conflicts;
  std::vector<const Op*> key;
  boundary_.for_each_predecessor(node, [&](Op& earlier, const Use& use) {
    if (earlier.is_retired()) return;
    conflicts.emplace_back(&earlier, use);
    key.push_back(&earlier);
  });
  if (conflicts.empty()) return {};
  // What a summary op stands for depends on the bytes, so such a probe is not shared.
  OpRef own;
  OpRef& probe = std::ranges::any_of(key, &Op::composite) ? own : shared_probes_[key];
  if (probe) return probe;
  Scheduler& scheduler = plan_.scheduler();
  probe = OpRef(create_callback_op({.context = scheduler,
                                    .name = "the predecessors of a task of a run",
                                    .ignores_failures = true,
                                    .is_join = true},
                                   [&scheduler] { scheduler.watchdog().wake(); }));
  for (const auto& [earlier, use] : conflicts) add_dependency_for(*probe, *earlier, use, false);
  probe->commit();
  return probe;
}

}  // namespace tideline::scheduler
