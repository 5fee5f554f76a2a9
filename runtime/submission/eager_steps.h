#pragma once

#include <forward_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tideline/task_builder.h>

#include "runtime/submission/expansion.h"
#include "runtime/submission/task_validator.h"
#include "scheduler/execution/family.h"

namespace tideline {

/// Submits the steps of an eager task, and gives them one handle and one place in the order.
class TaskBuilder::Steps final : public StepSink, public TaskValidator {
 public:
  explicit Steps(const TaskBuilder& task);

  template <class Work>
  Task submit(Work work) {
    labelled(*this, [&](Steps&) {
      after_ = ops_of(task_.edges_->tasks);
      if constexpr (requires { work.arguments; }) work.arguments = replace_views(work.arguments);
      if constexpr (requires { work.count; }) {
        take_prelude(work.count, work.count != nullptr ? work.counts->x.constant : 0);
      } else {
        take_prelude(nullptr, 0);
      }
    });
    expand({scheduler_, *this, /*is_recorded=*/false}, whole_spec_, work);
    return finish();
  }

  /// What the steps share. It is null if the task needs none.
  scheduler::Prelude* prelude() const { return prelude_.get(); }
  const std::vector<scheduler::Partial>& partials() const { return partials_; }
  /// The previous chunk, if the next one goes to the same device's queues. In two queues, a share's
  /// interior could start first and fill the device, and its edges would end last.
  scheduler::Op* chunk_ahead() const { return chunk_ahead_; }

  void begin(std::span<const scheduler::Use> uses, std::size_t awaited_steps) override;
  detail::View make_partial(std::size_t count, const scheduler::Reducer& reducer,
                            const detail::TaskSpec& spec, const std::string& name) override;
  void add(const detail::TaskSpec& spec, const detail::LaunchWork& work, Role role) override;
  void add(const detail::TaskSpec& spec, const detail::ClosureWork& work) override;
  void note_partial(const detail::Argument& total, const detail::View& partial) override;

 private:
  std::span<const detail::Argument> replace_views(std::span<const detail::Argument> arguments);
  std::optional<detail::View> replacement_for(const detail::Argument& argument);
  void take_prelude(const detail::View* count, std::size_t most);
  /// After the last step: the task's handle.
  Task finish();

  const TaskBuilder& task_;
  TaskBuilder step_;  // It has the task's edges.
  SmallVector<scheduler::Op*, 4> after_;
  // The task, with the views that its steps really use.
  detail::TaskSpec whole_spec_;
  SmallVector<detail::Argument, 16> arguments_;
  std::forward_list<detail::View> replacements_;
  /// Each view that the task reduces into, with the parent's partial result that stands for it.
  std::vector<std::pair<const detail::View*, detail::View>> redirections_;

  std::unique_ptr<scheduler::Prelude> prelude_;
  std::vector<scheduler::Partial> partials_;
  std::vector<Task> awaited_;
  scheduler::Op* chunk_ahead_ = nullptr;
  std::vector<trace::Id> traced_chunks_;
  std::optional<Trampoline> scope_;
  std::optional<scheduler::Op::Running> no_parent_;
  std::optional<scheduler::Reservation> reservation_;
  std::optional<scheduler::Family::Steps> as_child_;
};

}  // namespace tideline
