#pragma once

#include <memory>

#include "scheduler/replay/control/inner_plan.h"
#include "scheduler/replay/control/repeater.h"

namespace tideline::scheduler {

/// Carries out a block for which the host decides: it reads the flags and the count, and then runs
/// the inner plan as a repetition. It is part of the body of the block's op.
class HostBlock {
 public:
  /// `op` is the op of `node`, and has been admitted to a run of `outer` with `table`.
  HostBlock(const Plan& outer, planning::NodeId node, const BindingTable& table, Op& op);

  /// Called from the op's body. The op ends once the block has.
  void start();

 private:
  class Reader;

  const InnerPlan& inner_;
  Op& op_;
  const std::shared_ptr<const BindingTable> table_;
  Repeater repeater_;
};

}  // namespace tideline::scheduler
