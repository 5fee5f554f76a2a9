#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "benchmarks/measure.h"
#include "tools/bench/task_graph.h"

/// Other runtimes on the graphs of `tideline bench`. Each function returns a round that runs all of
/// `graph`, which must outlive it, and throws if the result is wrong.
namespace tideline::benchmarks {

using bench::Cell;
using bench::TaskGraph;
using bench::TaskInfo;

// These build their graph once, and run it again at each round.
Round taskflow_replay(const TaskGraph& graph, std::size_t threads);
Round flow_graph_replay(const TaskGraph& graph, std::size_t threads);
/// With the policy that oneTBB advises for tiny bodies. A node runs within the call of its last
/// predecessor, so the longest path must fit on the stack.
Round lightweight_flow_graph_replay(const TaskGraph& graph, std::size_t threads);

/// `silent_dependent_async` with explicit edges. Each of `submitters` threads submits a copy of the
/// graph.
Round taskflow_eager(const TaskGraph& graph, std::size_t threads, std::size_t submitters = 1);

/// Tasks with `depend` clauses.
Round openmp_eager(const TaskGraph& graph, std::size_t threads);

/// Submits one task and waits for it, `count` times.
Round taskflow_round_trips(std::size_t count, std::size_t threads);

/// A graph's cells in plain memory.
class Cells {
 public:
  explicit Cells(const TaskGraph& graph) : graph_(graph), cells_(graph.cells()) {}

  Cell* data() { return cells_.data(); }

  void perform(const TaskInfo& task) {
    with_inputs(task, [&](auto... inputs) {
      bench::perform(task, cells_[task.output], std::span(data() + inputs.first, inputs.count)...);
    });
  }

  /// After each run.
  void check() { graph_.check(cells_, ++runs_); }

  template <class Run>
  double time_and_check(Run run) {
    const double seconds = seconds_of(run);
    check();
    return seconds;
  }

 private:
  const TaskGraph& graph_;
  std::vector<Cell> cells_;
  std::size_t runs_ = 0;
};

}  // namespace tideline::benchmarks
