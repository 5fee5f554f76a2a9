#pragma once

#include <memory>
#include <string>
#include <vector>

#include "devices/core/fault_pool.h"

namespace tideline {

/// The bounds faults that the launches of one piece of work may leave.
class FaultWatch {
 public:
  bool empty() const { return launches_.empty(); }

  /// The record for one more launch. `task` names it, and is null where the work itself is the
  /// task.
  compiler::BoundsFault* add(FaultPool& pool,
                             std::shared_ptr<const compiler::KernelDescription> kernel,
                             std::shared_ptr<const std::string> task);

  /// The record for a replay with counts. `explain` must throw, and is called if there is an
  /// overflow.
  backend::Overflow* add(FaultPool& pool, void (*explain)(const backend::Overflow&));

  /// Once the work has ended: gives the records back, and throws for the first that has a fault.
  /// With `names_task`, the message starts with the task of that launch.
  void finish(bool names_task = true);

 private:
  struct Launch {
    FaultPool::Lease fault;
    std::shared_ptr<const compiler::KernelDescription> kernel;
    std::shared_ptr<const std::string> task;
    void (*explain)(const backend::Overflow&) = nullptr;  // Set in place of `kernel`.
  };

  std::vector<Launch> launches_;
};

}  // namespace tideline
