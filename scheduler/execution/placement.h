#pragma once

#include <memory>
#include <span>
#include <string>

#include "scheduler/machine/workload.h"
#include "scheduler/ops/op.h"

/// Chooses the device on which an eager task is expected to end first: see `Ranking`. If that rests
/// on no measurement, the choice stays open until the task's turn: see `OpenChoices`. Thread-safe.
namespace tideline::scheduler {

/// What is known of a task before it has a device.
struct Demand {
  std::span<const Use> uses = {};
  std::span<Op* const> after = {};
  const Workload& workload;
  /// The task is a launch whose body the caller can make for all candidates at once.
  bool may_stay_open = false;
};

struct Booking {
  Device* device = nullptr;  ///< While the choice is open, the likeliest.
  Estimate estimate = {};
  Prediction prediction = {};
  std::shared_ptr<OpenChoice> choice = nullptr;  ///< Null unless the choice is open.
  std::shared_ptr<Sample> sample = nullptr;
  std::string reason = {};  ///< Only while tracing.
};

/// Picks one of `candidates`, of which there is at least one.
Booking place(OpContext& context, std::span<Device* const> candidates, const Demand& demand);

/// Counts `op`, which has yet to get its data, into its device's load until it ends, and has it
/// timed if the estimator wants that.
void book(Op& op, Booking booking);
/// Takes an op that is ending out of its device's load.
inline void unbook(Op& op) {
  if (const Estimate estimate = op.estimate(); estimate.finish != 0)
    op.device()->remove_load(estimate.nanoseconds());
}

/// As `Task::device`. It makes the choice if that is open.
Device* final_device(Op& op);

}  // namespace tideline::scheduler
