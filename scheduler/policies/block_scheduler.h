#pragma once

#include <optional>
#include <span>
#include <vector>

#include "scheduler/policies/model.h"
#include "scheduler/policies/schedule.h"

namespace tideline::policies {

/// Schedules a graph as a programmer would partition a loop nest. A level is the tasks at one
/// depth, in order of id. Each level is cut into contiguous blocks of equal time, one for each
/// processor. So tasks that were recorded side by side stay together, on the same processor at
/// every level.
class BlockScheduler {
 public:
  explicit BlockScheduler(const Model& model);

  /// Returns each task's processor. With `only`, other groups get just the tasks that this group
  /// cannot run.
  std::vector<ProcessorId> cut(std::optional<GroupId> only = std::nullopt) const;

  /// Overwrites `schedule` with one that runs the tasks on `processors`, level by level.
  void run(std::span<const ProcessorId> processors, Schedule& schedule) const;

 private:
  template <class Visit>
  void for_each_level(Visit visit) const;

  const Model& model_;
  std::vector<TaskId> order_;     // By level, and then by id.
  std::vector<bool> ends_level_;  // By position in `order_`.
};

}  // namespace tideline::policies
