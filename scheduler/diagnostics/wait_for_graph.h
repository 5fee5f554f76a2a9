#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

class MemorySpace;

/// What each pending op of a scheduler waits for. It is a snapshot of a graph that may be moving.
class WaitForGraph {
 public:
  using PendingWait = std::pair<OpRef, TimePoint>;
  static constexpr std::size_t kMostLines = 200;

  explicit WaitForGraph(Scheduler& scheduler, bool with_waits_inside_tasks = true);

  /// The cycles, and then a line for each op, with the roots first. It takes runs apart, to name
  /// their tasks.
  static std::string explain(Scheduler& scheduler, std::size_t most_lines = kMostLines);

  /// The gates of each op that waits for a value which no pending task signals, or that a cycle
  /// holds back. Oldest first, and none while that is changing.
  static std::vector<PendingWait> unsatisfiable_waits(Scheduler& scheduler);

  /// The cycle that keeps `op` from ever ending, or any cycle if that is null. Empty if there is
  /// none. A value that a pending task is to signal is taken to come from nowhere else.
  std::string cycle(const Op* op) const;

 private:
  std::string text(std::size_t most_lines) const;

  /// It waits for any one of `others`; or, if there are none, for something outside.
  struct Wait {
    std::vector<std::size_t> others;
    std::string what = {};  // If empty: the end of that one.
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
  void add_memory(MemorySpace& memory);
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
