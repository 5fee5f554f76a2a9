#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "scheduler/coherence/instance.h"
#include "scheduler/ops/op.h"

/// The ops that coherence adds to the graph. Each is committed already, and keeps its instances
/// alive. Starting one needs a `Trampoline`.
namespace tideline::scheduler {

/// The bytes of one number, which is 0 by default.
struct FillPattern {
  std::span<const std::byte> bytes() const { return std::span(storage).first(size); }

  std::array<std::byte, 8> storage = {};
  std::size_t size = 1;
};

/// Whether one copy can take bytes from `from` to `to`, with no stop on the host.
bool can_transfer(const Instance& from, const Instance& to);

/// Whether `producer` is the last work in a compute queue. It is only a hint.
bool is_last_computed(const OpRef& producer);

/// Copies `region` once `producer`, if there is one, has put it into `from`. `reader` is the op
/// that needs the bytes, or null. If they `may_be_unwritten` until that op's waits on the device
/// are over, the transfer takes those waits too.
OpRef start_transfer(const BufferState& buffer, Instance& from, const OpRef& producer, Instance& to,
                     const Region& region, int priority, Op* reader = nullptr,
                     bool may_be_unwritten = false);

/// Fills bytes that were never written with `pattern`, for `reader`, which may be null.
OpRef start_fill(const BufferState& buffer, Instance& to, const Region& region,
                 const FillPattern& pattern, int priority, Op* reader);

/// Zeroes failed bytes for `writer`, behind their `former_writers` and the writer's device waits.
OpRef start_clearing(const BufferState& buffer, Instance& to, const Region& region, Op& writer,
                     std::span<Op* const> former_writers);

}  // namespace tideline::scheduler
