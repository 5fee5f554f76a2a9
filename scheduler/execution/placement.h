#pragma once

#include <cstddef>
#include <span>

#include "scheduler/ops/op.h"

/// Chooses the device on which an eager task is estimated to end first, from the devices' loads,
/// the task's predecessors, and the bytes that would have to move. A device whose pins leave no
/// room for the task comes last.
namespace tideline::scheduler {

/// What is known of a task before it has a device.
struct Demand {
  std::span<const Use> uses = {};
  std::span<Op* const> after = {};
  double seconds = -1;    ///< Negative if the user gave no cost.
  double work_items = 0;  ///< Of a launch.
};

struct Booking {
  Device* device = nullptr;
  Estimate estimate = {};
};

/// Picks one of `candidates`, of which there is at least one. Thread-safe.
Booking place(const OpContext& context, std::span<Device* const> candidates, const Demand& demand);

/// Counts `op` into its device's load until it ends.
void book(Op& op, const Estimate& estimate);

}  // namespace tideline::scheduler
