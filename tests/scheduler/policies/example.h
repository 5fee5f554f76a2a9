#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/policies/place.h"

namespace tideline::policies {

/// A problem that owns its arrays, and works out times with none of the library's code.
struct Example {
  struct Input {
    TaskId task = 0;
    double bytes = 0;
  };

  TaskId add(double cost, const std::vector<Input>& inputs = {});
  TaskId size() const { return static_cast<TaskId>(costs.size()); }
  TaskGraph graph() const;

  /// The library's schedule. The test fails if the schedule has a `flaw`, or beats the lower bound.
  Schedule place(Policy policy = Policy::kDefault) const;

  /// The first rule that the schedule breaks.
  std::optional<std::string> flaw(const Schedule& schedule) const;

  /// The least makespan, from trying every order and every processor.
  double optimum() const;

  /// How many edges join two processors.
  std::size_t crossings(const Schedule& schedule) const;

  Machine machine = {};
  std::vector<std::uint32_t> offsets = {0};
  std::vector<TaskId> sources = {};
  std::vector<double> bytes = {};
  std::vector<double> costs = {};
  std::vector<double> factors = {};
  std::vector<std::uint32_t> factor_rows = {};
  std::vector<double> input_times = {};
  std::vector<std::int32_t> priorities = {};
};

/// `groups`, with the same link between each two.
Machine connect(const std::vector<ProcessorGroup>& groups, Link link);

/// Tasks of cost 1, of which each reads a byte from three neighbours of the step before.
Example stencil(TaskId width, TaskId steps, const Machine& machine);

/// A random problem. It uses each feature at times, with tasks that take no time and many ties.
Example random_example(std::uint32_t seed, TaskId tasks);

}  // namespace tideline::policies
