#include "tests/scheduler/policies/example.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include <gtest/gtest.h>

namespace tideline::policies {
namespace {

/// Returns the number of groups if there is no such processor.
std::size_t group_of(const Machine& machine, ProcessorId processor) {
  std::size_t group = 0;
  for (; group < machine.groups.size() && processor >= machine.groups[group].processors; ++group) {
    processor -= machine.groups[group].processors;
  }
  return group;
}

double duration(const Example& example, TaskId task, ProcessorId processor) {
  const std::size_t groups = example.machine.groups.size();
  const std::size_t group = group_of(example.machine, processor);
  if (group == groups) return kInfinity;
  const std::size_t row = example.factor_rows.empty() ? task : example.factor_rows[task];
  const double factor = example.factors.empty() ? 1 : example.factors[row * groups + group];
  if (std::isinf(factor)) return kInfinity;
  return example.costs[task] * factor / example.machine.groups[group].speed +
         (example.input_times.empty() ? 0 : example.input_times[task * groups + group]);
}

double inputs_arrive(const Example& example, TaskId task, const Schedule& schedule) {
  const Machine& machine = example.machine;
  const std::size_t to = group_of(machine, schedule.processors[task]);
  double latest = 0;
  for (std::uint32_t edge = example.offsets[task]; edge < example.offsets[task + 1]; ++edge) {
    const std::size_t from = group_of(machine, schedule.processors[example.sources[edge]]);
    double delay = 0;
    if (from != to && !machine.links.empty()) {
      const Link& link = machine.links[from * machine.groups.size() + to];
      delay = link.latency + example.bytes[edge] / link.bandwidth;
    }
    latest = std::max(latest, schedule.ends[example.sources[edge]] + delay);
  }
  return latest;
}

/// Extends `partial`, in which a task that is not placed yet ends at infinity.
void try_all(const Example& example, Schedule& partial, std::vector<double>& free_from, TaskId left,
             double& best) {
  const double makespan = std::ranges::max(free_from);
  if (makespan >= best) return;
  if (left == 0) best = makespan;
  for (TaskId task = 0; task < example.size(); ++task) {
    if (partial.ends[task] != kInfinity) continue;
    for (ProcessorId processor = 0; processor < free_from.size(); ++processor) {
      const double before = free_from[processor];
      partial.processors[task] = processor;
      partial.ends[task] = free_from[processor] =
          std::max(before, inputs_arrive(example, task, partial)) +
          duration(example, task, processor);
      try_all(example, partial, free_from, left - 1, best);
      free_from[processor] = before;
    }
    partial.ends[task] = kInfinity;
  }
}

}  // namespace

TaskId Example::add(double cost, const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    sources.push_back(input.task);
    bytes.push_back(input.bytes);
  }
  offsets.push_back(static_cast<std::uint32_t>(sources.size()));
  costs.push_back(cost);
  return size() - 1;
}

TaskGraph Example::graph() const {
  return {.predecessors = {offsets, sources, bytes},
          .costs = costs,
          .factors = {factors, factor_rows},
          .input_times = {input_times},
          .priorities = priorities};
}

Schedule Example::place(Policy policy) const {
  Schedule schedule = policies::place(graph(), machine, policy);
  EXPECT_EQ(flaw(schedule), std::nullopt) << "policy " << static_cast<int>(policy);
  EXPECT_LE(makespan_bound(graph(), machine), schedule.makespan * (1 + 1e-12));
  return schedule;
}

std::optional<std::string> Example::flaw(const Schedule& schedule) const {
  std::vector<bool> has_run(size());
  std::map<ProcessorId, double> free_from;
  double makespan = 0;
  // The order is not trusted: the schedule passes only if it can be run in it.
  for (const TaskId task : execution_order(schedule)) {
    const std::string name = "task " + std::to_string(task);
    const ProcessorId processor = schedule.processors[task];
    const double start = schedule.starts[task];
    const double time = duration(*this, task, processor);
    if (std::isinf(time)) return name + " cannot run there";
    if (schedule.ends[task] != start + time) return name + " has the wrong length";
    if (start < inputs_arrive(*this, task, schedule)) return name + " starts before its inputs";
    if (start < free_from[processor]) return name + " overlaps another";
    for (std::uint32_t edge = offsets[task]; edge < offsets[task + 1]; ++edge) {
      if (!has_run[sources[edge]]) return name + " is ordered before a predecessor";
    }
    has_run[task] = true;
    free_from[processor] = schedule.ends[task];
    makespan = std::max(makespan, schedule.ends[task]);
  }
  if (std::ranges::count(has_run, false) != 0) return "a task is missing";
  if (makespan != schedule.makespan) return "the makespan is wrong";
  return std::nullopt;
}

double Example::optimum() const {
  Schedule partial(size());
  partial.ends.assign(size(), kInfinity);
  std::vector<double> free_from;
  for (const ProcessorGroup& group : machine.groups)
    free_from.resize(free_from.size() + group.processors);
  double best = kInfinity;
  try_all(*this, partial, free_from, size(), best);
  return best;
}

std::size_t Example::crossings(const Schedule& schedule) const {
  std::size_t count = 0;
  for (TaskId task = 0; task < size(); ++task) {
    for (std::uint32_t edge = offsets[task]; edge < offsets[task + 1]; ++edge) {
      if (schedule.processors[sources[edge]] != schedule.processors[task]) ++count;
    }
  }
  return count;
}

Machine connect(const std::vector<ProcessorGroup>& groups, Link link) {
  return {groups, std::vector<Link>(groups.size() * groups.size(), link)};
}

Example stencil(TaskId width, TaskId steps, const Machine& machine) {
  Example example{.machine = machine};
  for (TaskId task = 0; task < width * steps; ++task) {
    std::vector<Example::Input> inputs;
    if (task >= width) {
      if (task % width != 0) inputs.push_back({task - width - 1, 1});
      inputs.push_back({task - width, 1});
      if (task % width != width - 1) inputs.push_back({task - width + 1, 1});
    }
    example.add(1, inputs);
  }
  return example;
}

Example random_example(std::uint32_t seed, TaskId tasks) {
  std::mt19937 random(seed);
  const auto below = [&](std::size_t count) {
    return static_cast<std::uint32_t>(random() % count);
  };
  const double unit = below(2) == 0 ? 1 : 0.1;

  Example example;
  Machine& machine = example.machine;
  const std::size_t groups = 1 + below(3);
  for (std::size_t i = 0; i < groups; ++i) {
    machine.groups.push_back({1 + below(4 - groups), below(3) == 0 ? 3.0 : 1.0});
  }
  if (below(4) != 0) {
    for (std::size_t i = 0; i < groups * groups; ++i) {
      machine.links.push_back({below(3) * unit, 1.0 + below(4)});
    }
  }
  const std::uint32_t most_inputs = 1 + below(4);
  for (TaskId task = 0; task < tasks; ++task) {
    std::vector<Example::Input> inputs(task == 0 ? 0 : below(most_inputs + 1));
    for (Example::Input& input : inputs) input = {below(task), below(12) * unit};
    example.add(below(8) * unit, inputs);
  }
  if (below(2) == 0) {
    constexpr std::size_t kRows = 4;
    for (std::size_t i = 0; i < kRows * groups; ++i) {
      const bool is_barred = i % groups != i / groups % groups && below(3) == 0;
      example.factors.push_back(is_barred ? kInfinity : 1 + below(4));
    }
    for (TaskId task = 0; task < tasks; ++task) example.factor_rows.push_back(below(kRows));
  }
  if (below(4) == 0) {
    for (std::size_t i = 0; i < tasks * groups; ++i) example.input_times.push_back(below(3) * unit);
  }
  if (below(2) == 0) {
    for (TaskId task = 0; task < tasks; ++task) {
      example.priorities.push_back(static_cast<std::int32_t>(below(5)) - 2);
    }
  }
  return example;
}

}  // namespace tideline::policies
