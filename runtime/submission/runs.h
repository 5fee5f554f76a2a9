#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <tideline/basic_builder.h>
#include <tideline/task.h>

#include "scheduler/replay/plan.h"

namespace tideline {

struct RunRequest {
  const std::shared_ptr<scheduler::Plan>& plan;
  std::span<const Substitution> substitutions = {};
  std::optional<std::size_t> rounds = {};
  const detail::View* flag = nullptr;
  std::shared_ptr<std::vector<planning::Measurement>> measurements = nullptr;
};

/// Throws, and starts nothing, if the substitutions do not fit the plan.
Task submit_run(const RunRequest& request, const detail::TaskSpec& spec,
                const scheduler::Edges& edges = {});

/// Throws unless each is the result of `bind`, with whole handles of this scheduler's. Only one
/// that `is_recorded` may bring in scratch.
void check_substitutions(const scheduler::Scheduler& scheduler,
                         std::span<const Substitution> substitutions, bool is_recorded);

}  // namespace tideline
