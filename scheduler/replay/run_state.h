#pragma once

#include <memory>
#include <utility>

#include "scheduler/replay/piece_states.h"
#include "scheduler/replay/plan.h"
#include "scheduler/replay/run_boundary.h"
#include "scheduler/replay/taskwise_fallback.h"

namespace tideline::scheduler {

/// The ops and the progress of an unfinished run, which the parts of a `Run` share under its lock.
struct RunState {
  RunState(std::shared_ptr<Plan> of_plan, std::shared_ptr<const BindingTable> bindings)
      : plan(std::move(of_plan)), table(std::move(bindings)) {}

  /// Whether the run still consists of pieces, of which a fallback could withdraw some.
  bool is_open() const { return !fallback && open_pieces != 0; }

  const std::shared_ptr<Plan> plan;
  const std::shared_ptr<const BindingTable> table;
  RunBoundary boundary{*plan, *table};
  PieceStates pieces{plan->layout()};
  std::size_t open_pieces = pieces.size();  ///< Those that were not final before any fallback.
  bool is_withdrawn = false;  ///< The pieces keep their places in the order, and do nothing.
  OpRef start;                ///< It waits for the run's explicit edges; null if there are none.
  OpRef handle;
  OpRef summary;
  std::unique_ptr<TaskwiseFallback> fallback;
};

}  // namespace tideline::scheduler
