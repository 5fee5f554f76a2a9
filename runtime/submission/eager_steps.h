#pragma once

#include <optional>
#include <vector>

#include <tideline/task_builder.h>

#include "runtime/submission/expansion.h"

namespace tideline {

/// Submits the steps of an eager task, and gives them one handle and one place in the order.
class TaskBuilder::Steps final : public StepSink {
 public:
  explicit Steps(const TaskBuilder& task) : task_(task), step_(task) {}

  void begin(std::span<const scheduler::Use> uses, std::size_t awaited_steps) override;
  detail::View make_partial(std::size_t count, const scheduler::Reducer& reducer,
                            const detail::TaskSpec& spec) override;
  void add(const detail::TaskSpec& spec, const detail::LaunchWork& work, Role role) override;
  void add(const detail::TaskSpec& spec, const detail::ClosureWork& work) override;

  /// After the last step: the task's handle.
  Task finish();

 private:
  const TaskBuilder& task_;
  TaskBuilder step_;  // It has the task's edges.
  std::vector<Task> awaited_;
  std::vector<trace::Id> traced_chunks_;
  std::optional<Trampoline> scope_;
  std::optional<scheduler::Reservation> reservation_;
};

}  // namespace tideline
