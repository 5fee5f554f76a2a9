#pragma once

#include "scheduler/coherence/instance.h"
#include "scheduler/ops/op.h"

/// The ops that coherence adds to the graph. Each is committed already, and keeps its instances
/// alive. Starting one needs a `Trampoline`.
namespace tideline::scheduler {

/// Whether one copy can take bytes from `from` to `to`, with no stop on the host.
bool can_transfer(const Instance& from, const Instance& to);

/// Copies `region` once `producer`, if there is one, has put it into `from`. If there is a
/// `reader`, the transfer also takes that op's waits on the device.
OpRef start_transfer(OpContext& context, Instance& from, const OpRef& producer, Instance& to,
                     const Region& region, int priority, Op* reader = nullptr);

/// Sets `region` to zeros after the `earlier` ops. `reader` is as for `start_transfer`.
OpRef start_zero_fill(OpContext& context, Instance& to, const Region& region, int priority,
                      std::span<Op* const> earlier = {}, Op* reader = nullptr);

}  // namespace tideline::scheduler
