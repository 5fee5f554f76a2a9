#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <tideline/basic_builder.h>
#include <tideline/task.h>

#include "scheduler/replay/plan.h"

namespace tideline {

/// What the caller asks of one run or repetition of a plan.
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

/// Throws if a substitution names a window, or a buffer that is not this scheduler's. Scratch may
/// be the replacement only if `is_recorded`, which means that the bindings are for a nested graph.
void check_substitutions(const scheduler::Scheduler& scheduler,
                         std::span<const Substitution> substitutions, bool is_recorded);

}  // namespace tideline
