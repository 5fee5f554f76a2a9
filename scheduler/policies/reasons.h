#pragma once

#include <vector>

#include "scheduler/policies/problem.h"
#include "scheduler/policies/schedule.h"

namespace tideline::policies {

/// Why a task is on its group, compared with the best other group.
struct Reason {
  enum class Kind {
    kOnlyChoice,  ///< It can run on no other group.
    kEarliest,    ///< On no other group would it end sooner.
    kTradeOff,    ///< It would end sooner on `runner_up`, but is placed to suit other tasks.
  };

  Kind kind = Kind::kOnlyChoice;
  /// The other group on which the task would end first if it alone were moved into idle time there,
  /// and that end. They mean nothing for `kOnlyChoice`.
  GroupId runner_up = 0;
  double runner_up_end = kInfinity;
};

/// The reason for each task of a schedule that `place` made from this graph and machine. It takes
/// about as long as HEFT does.
std::vector<Reason> explain(const TaskGraph& graph, const Machine& machine,
                            const Schedule& schedule);

}  // namespace tideline::policies
