#include "tools/bench/task_graph.h"

#include <algorithm>
#include <barrier>
#include <chrono>
#include <optional>
#include <stdexcept>
#include <thread>

#include <fmt/format.h>

namespace tideline::bench {

// Not inlined, so that `compute_rate` times the very code that tasks run.
[[gnu::noinline]] void compute(std::size_t iterations) {
  constexpr std::uint64_t kFactor = 0x9e3779b97f4a7c15;
  std::uint64_t a = 1, b = 3, c = 5, d = 7;
  for (std::size_t i = 0; i < iterations; ++i) {
    a *= kFactor, b *= kFactor, c *= kFactor, d *= kFactor;
    asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
  }
}

double compute_rate(std::size_t threads) {
  using Clock = std::chrono::steady_clock;
  constexpr int kRounds = 8;
  constexpr std::size_t kIterations = 1 << 21;  // Long enough to hide the threads' waking.
  std::optional<Clock::time_point> start;
  Clock::duration least = Clock::duration::max();
  std::barrier between_rounds(static_cast<std::ptrdiff_t>(threads), [&]() noexcept {
    const Clock::time_point now = Clock::now();
    if (start) least = std::min(least, now - *start);
    start = now;
  });
  std::vector<std::jthread> team;
  try {
    while (team.size() < threads) {
      team.emplace_back([&] {
        for (int round = 0; round <= kRounds; ++round) {
          compute(kIterations);
          between_rounds.arrive_and_wait();
        }
      });
    }
  } catch (...) {
    // The threads that did start must not wait for the missing ones.
    for (std::size_t missing = team.size(); missing < threads; ++missing)
      between_rounds.arrive_and_drop();
    throw;
  }
  team.clear();
  return kIterations / std::chrono::duration<double>(least).count();
}

TaskGraph::TaskGraph(const Shape& shape, std::uint32_t iterations) : shape_(shape) {
  const std::uint32_t rows = shape.pattern == Pattern::kTrivial ? shape.steps : 2;
  cells_ = std::size_t{rows} * shape.width;
  const auto cell = [&](std::uint32_t step, std::uint32_t point) {
    return step % rows * shape.width + point;
  };
  for (std::uint32_t step = 0; step < shape.steps; ++step) {
    const Range points = shape.points(step);
    for (std::uint32_t point = points.first; point < points.end(); ++point) {
      TaskInfo task{.step = step, .iterations = iterations, .output = cell(step, point)};
      for (const std::uint32_t other : shape.predecessors(step, point)) {
        const std::uint32_t input = cell(step - 1, other);
        if (task.input_count == 0 || task.inputs[task.input_count - 1].end() != input)
          task.inputs.at(task.input_count++).first = input;
        ++task.inputs[task.input_count - 1].count;
      }
      tasks_.push_back(task);
    }
  }
}

std::vector<std::vector<std::uint32_t>> TaskGraph::edges() const {
  std::vector<std::optional<std::uint32_t>> writers(cells_);
  std::vector<std::vector<std::uint32_t>> readers(cells_);
  std::vector<std::vector<std::uint32_t>> edges(tasks_.size());
  for (std::uint32_t id = 0; id < tasks_.size(); ++id) {
    const TaskInfo& task = tasks_[id];
    std::vector<std::uint32_t>& earlier = edges[id];
    earlier.swap(readers[task.output]);
    // Each of the readers follows the writer already.
    if (const auto writer = writers[task.output]; writer && earlier.empty())
      earlier.push_back(*writer);
    writers[task.output] = id;
    for (const Range& input : std::span(task.inputs).first(task.input_count)) {
      for (std::uint32_t cell = input.first; cell < input.end(); ++cell) {
        if (const auto writer = writers[cell]) earlier.push_back(*writer);
        readers[cell].push_back(id);
      }
    }
    std::ranges::sort(earlier);
    earlier.erase(std::ranges::unique(earlier).begin(), earlier.end());
  }
  return edges;
}

void TaskGraph::check(std::span<const Cell> cells, std::size_t runs) const {
  std::vector<std::size_t> writes(cells_);
  for (const TaskInfo& task : tasks_) writes[task.output] += runs;
  for (std::size_t i = 0; i < cells_; ++i) {
    if (cells[i].wrong_inputs == 0 && cells[i].writes == writes[i]) continue;
    throw std::runtime_error(fmt::format(
        "wrong result: in {}, {} of the {} tasks of cell {} ran, with {} wrong inputs",
        to_string(shape_.pattern), cells[i].writes, writes[i], i, cells[i].wrong_inputs));
  }
}

}  // namespace tideline::bench
