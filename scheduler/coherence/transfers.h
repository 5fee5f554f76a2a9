#pragma once

#include "scheduler/coherence/instance.h"
#include "scheduler/ops/op.h"

/// The ops that coherence adds to the graph. Each is committed already, and keeps its instances
/// alive. Starting one needs a `Trampoline`.
namespace tideline::scheduler {

/// Whether one copy can take bytes from `from` to `to`, with no stop on the host.
bool can_transfer(const Instance& from, const Instance& to);

/// Copies `region` once `producer`, if there is one, has put it into `from`. `reader` is the op
/// that needs the bytes, or null. With `follows_reader`, the transfer takes that op's waits on the
/// device.
OpRef start_transfer(OpContext& context, Instance& from, const OpRef& producer, Instance& to,
                     const Region& region, Op* reader = nullptr, bool follows_reader = false);

/// Sets `region` to zeros after the `earlier` ops. If there is a `reader`, the fill takes its waits
/// on the device.
OpRef start_zero_fill(OpContext& context, Instance& to, const Region& region, int priority,
                      std::span<Op* const> earlier = {}, Op* reader = nullptr);

}  // namespace tideline::scheduler
