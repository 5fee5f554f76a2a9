#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include <tideline/replay.h>

#include "scheduler/planning/compiled_graph.h"
#include "scheduler/recording/block.h"
#include "scheduler/replay/binding_table.h"
#include "scheduler/replay/control/round_budget.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {

class Plan;

/// The plan of a block's inner graph, and how it is tied to a node of the outer plan. Immutable.
///
/// If the inner plan is one piece on a device that can decide for itself, the node is part of an
/// outer piece there. Otherwise, and in a fallback, the host decides: the node is an op that runs
/// the inner plan as a repetition.
class InnerPlan {
 public:
  InnerPlan(const std::shared_ptr<Scheduler>& scheduler, const Block& block,
            const planning::Options& options, const ReplayOptions& replay);

  const Block& block() const { return block_; }
  const std::shared_ptr<Plan>& plan() const { return plan_; }
  Repetition repetition() const;

  /// Why the host decides; empty if the device does.
  const std::string& obstacle() const { return obstacle_; }

  /// Makes `node` and its `operands` fit for planning in `outer`. If the device decides, that adds
  /// an outer scratch resource for each block of inner scratch, and then an *extent* for each of
  /// the inner piece's places.
  void adapt(planning::Graph& outer, planning::Node& node,
             std::vector<planning::Operand>& operands) const;
  /// Those extents, among the ids of an adapted node's operands.
  std::span<const std::uint32_t> extents(std::span<const std::uint32_t> operands) const;

  /// The inner plan's table, for `node` of `outer` in a run with `table`. The count has its largest
  /// value. The buffers come from the uses of `op`, which has the run's scratch, unless it is null.
  std::shared_ptr<const BindingTable> table_for(const planning::Graph& outer, planning::NodeId node,
                                                const BindingTable& table,
                                                const Op* op = nullptr) const;

 private:
  std::string find_obstacle() const;

  const Block& block_;
  const std::shared_ptr<Plan> plan_;
  const std::string obstacle_;
};

}  // namespace tideline::scheduler
