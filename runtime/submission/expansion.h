#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <tideline/basic_builder.h>

#include "scheduler/scheduler.h"
#include "scheduler/splitting/fold_kernels.h"

/// Turns a task that is split, or that reduces, into ordinary tasks: its *steps*. They are its
/// chunks, or the task itself with partial results in place of its reductions' views, and then the
/// folds.
namespace tideline {

/// Submits or records the steps of one task.
class StepSink {
 public:
  enum class Role : std::uint8_t {
    kWork,         ///< It has the task's edges, and the task's handle stands for it.
    kFold,         ///< It is ordered only by its data.
    kAwaitedFold,  ///< A fold for which the task's handle waits.
  };

  /// The task has passed its checks, and its steps follow. `uses` are its views, and its handle
  /// will stand for `awaited_steps`.
  virtual void begin(std::span<const scheduler::Use> uses, std::size_t awaited_steps) = 0;
  /// A view of `count` elements that starts as the identity, for a step with `spec`. All are made
  /// before the first step.
  virtual detail::View make_partial(std::size_t count, const scheduler::Reducer& reducer,
                                    const detail::TaskSpec& spec, const std::string& name) = 0;
  virtual void add(const detail::TaskSpec& spec, const detail::LaunchWork& work, Role role) = 0;
  virtual void add(const detail::TaskSpec& spec, const detail::ClosureWork& work) = 0;
  /// Comes before the step of a `call`, for each view that it reduces into.
  virtual void note_partial(const detail::Argument& /*total*/, const detail::View& /*partial*/) {}

 protected:
  ~StepSink() = default;
};

/// Whether the task needs `expand`.
template <class Work>
bool has_steps(const detail::TaskSpec& spec, const Work& work) {
  const auto needs_steps = [](detail::Division::Kind kind) {
    return kind > detail::Division::Kind::kRows;
  };
  if (spec.is_split) return true;
  for (const Access& access : spec.extras->uses) {
    if (needs_steps(access.division.kind)) return true;
  }
  for (const Access& access : spec.extras->delegated) {
    if (needs_steps(access.division.kind)) return true;
  }
  if constexpr (requires { work.arguments; }) {
    for (const detail::Argument& argument : work.arguments) {
      if (argument.division != nullptr && needs_steps(argument.division->kind)) return true;
    }
  }
  return false;
}

struct ExpansionTarget {
  scheduler::Scheduler& scheduler;
  StepSink& sink;
  bool is_recorded;
};

/// Checks the whole task, and then gives its steps to the sink.
void expand(const ExpansionTarget& target, const detail::TaskSpec& spec,
            const detail::LaunchWork& work);
void expand(const ExpansionTarget& target, const detail::TaskSpec& spec,
            const detail::ClosureWork& work);
/// These two throw, as a copy and a fill have no steps.
void expand(const ExpansionTarget& target, const detail::TaskSpec& spec, const detail::CopyWork&);
void expand(const ExpansionTarget& target, const detail::TaskSpec& spec, const detail::FillWork&);

}  // namespace tideline
