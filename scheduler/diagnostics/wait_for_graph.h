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

  /// A cycle if there is one, and then a line for each op, with the roots first.
  static std::string explain(OpContext& context, std::size_t most_lines = kMostLines);

  /// The time point waits of the ops that are in a cycle, or that wait for a value which no pending
  /// task signals. Oldest first. It returns none while the graph is changing.
  static std::vector<PendingWait> unsatisfiable_waits(OpContext& context);

  /// The cycle that keeps `op` from ever ending, or any cycle if that is null. Empty if there is
  /// none. A value that a pending task is to signal is taken to come from nowhere else.
  std::string cycle(const Op* op) const;

 private:
  std::string text(std::size_t most_lines) const;

  /// A wait for any one of `others`; or, if there are none, for something outside the runtime.
  struct Wait {
    std::vector<std::size_t> others;
    std::string what = {};  // If empty, the wait is for the other op's end.
  };
  struct Entry {
    OpRef op;
    std::vector<std::string> reasons = {};
    std::vector<Wait> waits = {};
  };

  std::size_t index_of(Op& op);
  void add(Op& op, std::string reason);
  void add_wait(Op& op, Op& other);
  void add_device(Device& device);
  void add_memory(Reclaimer& reclaimer);
  void add_successors();
  void add_time_point_waits();
  std::vector<bool> find_stuck() const;
  std::vector<PendingWait> find_unsatisfiable() const;
  std::string describe(const Wait& wait, std::size_t other) const;

  const std::vector<PendingWait> time_point_waits_;
  std::vector<Entry> entries_;
  std::unordered_map<const Op*, std::size_t> indices_;
};

}  // namespace tideline::scheduler
