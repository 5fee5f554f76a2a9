#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include <tideline/deadline.h>

#include "scheduler/replay/piece_states.h"
#include "scheduler/replay/run_boundary.h"

namespace tideline::scheduler {

/// Finds out whether a run is holding back a task that could run.
///
/// A piece waits for the predecessors of all its tasks. Usually that costs little. But if one of
/// those predecessors is waiting for another task of the piece, in some way that the scheduler
/// cannot see, the run would hang. So the watchdog polls this class, which looks for such a task
/// once the run has stood still for a while. Standing still is not enough: the task must really be
/// ready. Not thread-safe.
class HoldUpDetector {
 public:
  enum class Finding : std::uint8_t {
    kNothingYet,
    /// No task of the run is ready or running. The watchdog will be woken when that may change.
    kBlocked,
    kHeldUp,
  };

  HoldUpDetector(const Plan& plan, RunBoundary& boundary, const PieceStates& pieces, Deadline now)
      : plan_(plan), boundary_(boundary), pieces_(pieces), last_look_(now) {}

  /// Needs a `Trampoline`.
  Finding look(Deadline now);

 private:
  bool find_ready_task();
  OpRef start_probe(planning::NodeId node);

  const Plan& plan_;
  RunBoundary& boundary_;
  const PieceStates& pieces_;
  Deadline last_look_;
  std::size_t last_left_ = 0;  // The tasks that had not begun and the probes that had not ended.
  Deadline last_progress_ = {};
  /// For a task whose predecessors in the run have ended: an op that ends with its other
  /// predecessors.
  std::map<planning::NodeId, OpRef> probes_;
  /// Tasks with the same predecessors share a probe. The boundary keeps those ops alive.
  std::map<std::vector<const Op*>, OpRef> shared_probes_;
};

}  // namespace tideline::scheduler
