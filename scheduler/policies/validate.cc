#include "scheduler/policies/validate.h"

#include <algorithm>

#include "base/errors.h"

namespace tideline::policies {
namespace {

constexpr std::size_t kMaxTasks = std::numeric_limits<TaskId>::max() - 1;
constexpr std::size_t kMaxProcessors = 1 << 20;

void expect_optional(std::size_t size, std::size_t expected, const char* what) {
  if (size == 0 || size == expected) return;
  throw_invalid("there are {} {}, but {} are needed", size, what, expected);
}

/// Throws unless all values are from 0 to `limit`. Returns the largest value.
double expect_within(std::span<const double> values, double limit, const char* what) {
  double largest = 0;
  for (const double value : values) {
    if (!(value >= 0 && value <= limit))
      throw_invalid("{} is {}, not from 0 to {}", what, value, limit);
    largest = std::max(largest, value);
  }
  return largest;
}

void validate_groups(std::span<const ProcessorGroup> groups) {
  if (groups.empty()) throw_invalid("the machine has no processors");
  std::size_t processors = 0;
  for (std::size_t id = 0; id < groups.size(); ++id) {
    const auto [count, speed] = groups[id];
    if (count == 0) throw_invalid("group {} has no processors", id);
    if (!(speed > 0 && speed < kInfinity)) throw_invalid("the speed of group {} is {}", id, speed);
    processors += count;
  }
  if (processors > kMaxProcessors) {
    throw_invalid("{} processors are over the limit of {}", processors, kMaxProcessors);
  }
}

void validate_links(const Machine& machine, double most_bytes) {
  const std::size_t groups = machine.groups.size();
  expect_optional(machine.links.size(), groups * groups, "links");
  for (std::size_t i = 0; i < machine.links.size(); ++i) {
    const Link& link = machine.links[i];
    const std::size_t from = i / groups;
    const std::size_t to = i % groups;
    if (from == to) continue;
    if (!(link.latency >= 0 && link.bandwidth > 0)) {
      throw_invalid("the link from group {} to {} has latency {} and bandwidth {}", from, to,
                    link.latency, link.bandwidth);
    }
    if (const double time = link.time(std::max(most_bytes, 1.0)); time > kLongestTime) {
      throw_invalid("a transfer from group {} to {} takes {}, over the limit of {}", from, to, time,
                    kLongestTime);
    }
  }
}

void validate_edges(const Edges& edges, std::size_t tasks) {
  const bool covers_edges =
      edges.offsets.empty() ? edges.tasks.empty()
                            : edges.offsets[0] == 0 && edges.offsets[tasks] == edges.tasks.size();
  if (!covers_edges || !std::ranges::is_sorted(edges.offsets)) {
    throw_invalid("the offsets of the edges do not rise from 0 to {}", edges.tasks.size());
  }
  for (TaskId task = 0; task < tasks; ++task) {
    for (std::uint32_t edge = edges.offsets[task]; edge < edges.offsets[task + 1]; ++edge) {
      if (edges.tasks[edge] < task) continue;
      throw_invalid("task {} follows task {}, so the ids are not in order", task,
                    edges.tasks[edge]);
    }
  }
  expect_optional(edges.bytes.size(), edges.tasks.size(), "sizes of edges");
}

void validate_table(const GroupTable& table, std::size_t tasks, std::size_t groups,
                    const char* what) {
  expect_within(table.values, kInfinity, what);
  expect_optional(table.rows.size(), tasks, "row numbers");
  if (table.values.empty()) return;
  const std::size_t rows = table.rows.empty() ? tasks : std::ranges::max(table.rows) + 1UL;
  if (table.values.size() >= rows * groups) return;
  throw_invalid("{} is missing: {} values do not fill {} rows of {}", what, table.values.size(),
                rows, groups);
}

}  // namespace

void validate(const TaskGraph& graph, const Machine& machine) {
  const std::size_t tasks = graph.size();
  if (tasks > kMaxTasks) throw_invalid("{} tasks are over the limit of {}", tasks, kMaxTasks);
  validate_groups(machine.groups);
  validate_edges(graph.predecessors, tasks);
  validate_links(machine,
                 expect_within(graph.predecessors.bytes, kLongestTime, "the size of an edge"));
  expect_optional(graph.costs.size(), tasks, "costs");
  expect_within(graph.costs, kLongestTime, "a cost");
  expect_optional(graph.priorities.size(), tasks, "priorities");
  validate_table(graph.factors, tasks, machine.groups.size(), "a factor");
  validate_table(graph.input_times, tasks, machine.groups.size(), "an input time");
}

}  // namespace tideline::policies
