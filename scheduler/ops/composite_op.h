#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include <tideline/access.h>

#include "scheduler/regions/region.h"

namespace tideline::scheduler {

class Op;
class OpRef;

/// Many tasks that stand in their buffers' hazards as one op, their marker. What conflicts with the
/// marker does not follow it, but asks the group to find the tasks that it must follow. The marker
/// ends after all of them, and after all that came before them. Thread-safe.
class CompositeOp {
 public:
  virtual ~CompositeOp() = default;

  /// Holds `op` back until it follows each task that conflicts with its access. Something else must
  /// hold it back now. It takes no lock, and the caller must be within a `Trampoline`.
  virtual void order(Op& op, BufferState& buffer, const Region& region, AccessMode mode) = 0;

  /// The same, for an op that needs every task.
  virtual void order_after_all(Op& op) = 0;

  using Writers = std::vector<std::pair<Region, OpRef>>;

  /// Appends the parts of `region` that a failed task wrote last, each with that task or with the
  /// marker of an earlier group to ask. Returns false once `writers` has over `most`. Its own
  /// marker has failed.
  virtual bool find_failed_writers(BufferState& buffer, const Region& region, std::size_t most,
                                   Writers& writers) = 0;

  /// If `op` is its marker: the ops that it holds back with no link, each with what it waits for.
  virtual std::vector<std::pair<OpRef, OpRef>> held_back(const Op& op) = 0;

  /// Skips each task that can still be skipped, and returns whether there was any.
  virtual bool cancel() = 0;
};

}  // namespace tideline::scheduler
