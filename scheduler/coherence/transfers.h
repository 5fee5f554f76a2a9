#pragma once

#include "scheduler/coherence/instance.h"
#include "scheduler/ops/op.h"

/// The ops that coherence adds to the graph. Each is armed already, and keeps its instances alive.
/// The caller must be within a `Trampoline`.
namespace tideline::scheduler {

/// Whether one copy can take bytes from `from` to `to`, with no stop on the host.
bool can_transfer(const Instance& from, const Instance& to);

/// Copies `region` once `producer`, if there is one, has put it into `from`. It also waits
/// for what `reader`, if there is one, waits for on the device.
OpRef start_transfer(Scheduler& scheduler, Instance& from, const OpRef& producer, Instance& to,
                     const Region& region, int priority, Op* reader = nullptr);

/// Sets `region` to zeros after `earlier`, and after what `reader`, if there is one, waits for on
/// the device.
OpRef start_zero_fill(Scheduler& scheduler, Instance& to, const Region& region, int priority,
                      std::span<Op* const> earlier = {}, Op* reader = nullptr);

}  // namespace tideline::scheduler
