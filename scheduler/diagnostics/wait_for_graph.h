#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

class Reclaimer;

/// What each pending op of a runtime waits for. This is a snapshot of a graph that may be moving.
class WaitForGraph {
 public:
  using PendingWait = std::pair<OpRef, TimePoint>;
  static constexpr std::size_t kMostLines = 200;

  explicit WaitForGraph(OpContext& context, bool with_nested_waits = true);

  /// Records that `op` waits for the end of `other`.
  void add_wait(Op& op, Op& other);

  /// A cycle if there is one, and then a line for each op, with the roots first.
  std::string text(std::size_t most_lines = kMostLines) const;

  /// The time point waits of the ops that are in a cycle, or that wait for a value which no pending
  /// task signals. Oldest first. It returns none while the graph is changing.
  static std::vector<PendingWait> unsatisfiable_waits(OpContext& context);

  /// The cycle that keeps `op` from ever ending, or any cycle if that is null. Empty if there is
  /// none. A value that a pending task is to signal is taken to come from nowhere else.
  std::string cycle(const Op* op) const;

  /// Relaxes the runs that the cycle of `op` passes through, which may break the cycle. Returns
  /// whether any run has changed.
  bool relax_cycle(const Op* op) const;
  /// Makes the tasks of every run wait only for their own predecessors.
  void relax_all() const;

 private:
  /// A wait for any one of `others`; or, if there are none, for something outside the runtime.
  struct Wait {
    std::vector<std::size_t> others;
    std::string what = {};  // If empty, the wait is for the other op's end.
  };
  struct Entry {
    OpRef op;
    std::vector<std::string> reasons = {};
    std::vector<Wait> waits = {};
    CompositeOp* run = nullptr;  // The run that the op is a part of. Its summary op keeps it alive.
  };

  std::size_t index_of(Op& op);
  void add(Op& op, std::string reason);
  void add_device(Device& device);
  void add_memory(Reclaimer& reclaimer);
  void add_successors();
  void add_time_point_waits();
  std::vector<bool> find_stuck() const;
  std::vector<std::pair<std::size_t, const Wait*>> find_cycle(const Op* op) const;
  std::vector<PendingWait> find_unsatisfiable() const;
  std::string describe(const Wait& wait, std::size_t other) const;

  const std::vector<PendingWait> time_point_waits_;
  std::vector<Entry> entries_;
  std::vector<CompositeOp*> runs_;
  std::unordered_map<const Op*, std::size_t> indices_;
};

}  // namespace tideline::scheduler
