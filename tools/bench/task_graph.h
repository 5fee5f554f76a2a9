#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tools/bench/pattern.h"

namespace tideline::bench {

/// What a task writes. perform.cl has the same layout.
struct alignas(64) Cell {
  std::uint32_t stamp = 0;      ///< What its readers expect, from `stamp_of`.
  std::uint32_t run = 0;        ///< The run of its last writer, from 0.
  std::uint32_t next_step = 0;  ///< The step whose tasks may read it.
  std::uint32_t writes = 0;
  std::uint32_t wrong_inputs = 0;  ///< How many wrong inputs its writers have met.
};

struct TaskInfo {
  std::uint32_t step = 0;
  std::uint32_t iterations = 0;  ///< How many iterations of `compute` it does.
  std::uint32_t output = 0;      ///< This and the inputs are indices of cells.
  std::uint32_t input_count = 0;
  std::array<Range, 3> inputs = {};
};

/// Keeps a core's multiplier busy, so that two calls gain nothing from overlapping.
void compute(std::size_t iterations);

/// How many iterations of `compute` a thread does in a second, at best, while `threads` run it.
/// Threads that share a core, or a quota of CPU time, are slower than one alone.
double compute_rate(std::size_t threads = 1);

/// A value that identifies a cell, a step and a run, so that a task can check its inputs.
constexpr std::uint32_t stamp_of(std::uint32_t run, std::uint32_t step, std::uint32_t cell) {
  return run * 0x9e3779b1 + step * 0x85ebca6b + cell;
}

/// The body of a task, whoever schedules it. Each input is a span of cells.
template <class... Inputs>
void perform(const TaskInfo& task, Cell& output, Inputs... inputs) {
  // A new run has begun if the cell was last written by this step or by a later one.
  const std::uint32_t run = output.run + (output.next_step > task.step ? 1 : 0);
  std::uint32_t wrong = 0;
  const Range* range = task.inputs.data();
  [[maybe_unused]] const auto check = [&](std::span<const Cell> cells) {
    std::uint32_t stamp = stamp_of(run, task.step, range++->first);
    for (const Cell& cell : cells) wrong += cell.stamp != stamp++ ? 1 : 0;
  };
  (check(inputs), ...);
  if (task.iterations != 0) compute(task.iterations);
  output.stamp = stamp_of(run, task.step + 1, task.output);
  output.run = run;
  output.next_step = task.step + 1;
  output.writes += 1;
  output.wrong_inputs += wrong;
}

/// Returns `visit(range...)`, with the task's inputs.
template <class Visit>
auto with_inputs(const TaskInfo& task, Visit visit) {
  const auto& [a, b, c] = task.inputs;
  switch (task.input_count) {
    case 0:
      return visit();
    case 1:
      return visit(a);
    case 2:
      return visit(a, b);
    default:
      return visit(a, b, c);
  }
}

/// The tasks of a shape, in sequential order. Steps write two rows of cells in turn, except that
/// each task of the trivial pattern has a cell of its own.
class TaskGraph {
 public:
  explicit TaskGraph(const Shape& shape, std::uint32_t iterations = 0);

  const Shape& shape() const { return shape_; }
  std::size_t cells() const { return cells_; }
  const std::vector<TaskInfo>& tasks() const { return tasks_; }
  void set_iterations(std::size_t task, std::uint32_t count) { tasks_[task].iterations = count; }

  /// Each task's predecessors, for schedulers that do not infer them: the predecessors of the
  /// pattern, and the last users of the cell that the task overwrites.
  std::vector<std::vector<std::uint32_t>> edges() const;

  /// Throws unless each task has run `runs` times on `cells`, and always had the right inputs.
  void check(std::span<const Cell> cells, std::size_t runs) const;

 private:
  Shape shape_;
  std::size_t cells_;
  std::vector<TaskInfo> tasks_;
};

}  // namespace tideline::bench
