#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/replay/hold_up_detector.h"
#include "scheduler/replay/run_state.h"
#include "scheduler/replay/run_waiters.h"

namespace tideline::scheduler {

/// What the watchdog does for one run: it makes an idle run yield its slot, and finds a task that
/// the run is holding up. Not thread-safe.
class RunMonitor {
 public:
  struct Report {
    bool keeps_polling = false;
    bool is_held_up = false;  ///< The run must fall back.
  };

  RunMonitor(RunState& run, RunWaiters& waiters) : run_(run), waiters_(waiters) {}

  /// A run that shares `lease` with others does not `may_yield`. Needs a `Trampoline`.
  Report look(Deadline now, SlotLease& lease, bool may_yield);

  /// Wakes the watchdog if it had given up polling this run.
  void on_piece_admitted();

  /// As `CompositeOp::describe_tasks`.
  std::vector<std::string> describe_tasks(std::size_t most) const;

 private:
  bool yield_if_idle(Deadline now, SlotLease& lease);
  bool is_idle() const;

  RunState& run_;
  RunWaiters& waiters_;
  std::unique_ptr<HoldUpDetector> detector_;
  std::optional<Deadline> idle_since_;
  bool is_blocked_ = false;  // The watchdog has stopped polling.
};

}  // namespace tideline::scheduler
