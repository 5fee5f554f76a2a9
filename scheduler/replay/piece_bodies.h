#pragma once

#include <memory>

#include "scheduler/ops/op.h"
#include "scheduler/planning/layout.h"

/// The ops that do a run's work. Neither function commits its op.
namespace tideline::scheduler {

class Run;

/// The op of a piece: one task, a recording for a device's queue, or lanes for the host's workers.
/// `follows` is as in `OpSpec`.
Op& create_piece_op(std::shared_ptr<Run> run, planning::PieceId id, int run_priority, bool follows);

/// The op of one task in the run's fallback.
Op& create_task_op(std::shared_ptr<Run> run, planning::NodeId node, int run_priority,
                   bool ignores_failures);

}  // namespace tideline::scheduler
