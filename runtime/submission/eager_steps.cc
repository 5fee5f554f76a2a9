#include "runtime/submission/eager_steps.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/errors.h"
#include "runtime/submission/checks.h"
#include "scheduler/splitting/task_group.h"

namespace tideline {

TaskBuilder::Steps::Steps(const TaskBuilder& task)
    : TaskValidator(*task.scheduler_, task.spec_, /*is_recorded=*/false),
      task_(task),
      step_(task),
      whole_spec_(task.spec_) {
  step_.whole_ = this;
}

/// Returns the arguments with their replacements, and puts the others into `whole_spec_`.
std::span<const detail::Argument> TaskBuilder::Steps::replace_views(
    std::span<const detail::Argument> arguments) {
  for (const detail::Argument& argument : arguments) {
    arguments_.push_back(argument);
    if (std::optional<detail::View> view = replacement_for(argument))
      arguments_.back().view = &replacements_.emplace_front(std::move(*view));
  }
  const auto replace = [&](const std::vector<Access>& originals, std::vector<Access>& copies) {
    for (std::size_t index = 0; index < originals.size(); ++index) {
      if (std::optional<detail::View> view = replacement_for(detail::argument_of(originals[index])))
        copies[index].view = std::move(*view);
    }
  };
  for (const Access& access : spec_.extras->delegated)
    delegated_use(access);  // It checks the access.
  replace(spec_.extras->uses, whole_spec_.extras.edit().uses);
  replace(spec_.extras->delegated, whole_spec_.extras.edit().delegated);
  return arguments_;
}

/// All steps read one snapshot, and a child reduces into its parent's partial result.
std::optional<detail::View> TaskBuilder::Steps::replacement_for(const detail::Argument& argument) {
  if (argument.view == nullptr) return std::nullopt;
  if (argument.view->is_snapshot) {
    check_eager(scheduler_, *argument.view);
    return add_snapshot(*argument.view);
  }
  if (scheduler::Op::current() == nullptr || argument.division == nullptr ||
      argument.division->kind != detail::Division::Kind::kReduction)
    return std::nullopt;
  const Trampoline scope;
  const scheduler::Family* const family =
      scheduler::Family::of(scheduler_, {}, after_, task_.edges_->points);
  if (family == nullptr) return std::nullopt;
  std::optional<detail::View> partial = family->partial_for(*argument.view, *argument.division);
  if (partial) redirections_.emplace_back(argument.view, *partial);
  return partial;
}

void TaskBuilder::Steps::take_prelude(const detail::View* count, std::size_t most) {
  if (!spec_.extras->conditions.empty() || !snapshots_.empty() || count != nullptr)
    prelude_ = make_prelude(after_, task_.edges_->points, count, most);
}

void TaskBuilder::Steps::note_partial(const detail::Argument& total, const detail::View& partial) {
  // The task's children name the view as the task did.
  const detail::View* named = total.view;
  for (const auto& [original, used] : redirections_) {
    if (used.buffer == total.view->buffer && used.region == total.view->region) named = original;
  }
  partials_.push_back({named->buffer.get(), named->region, total.division->reduction,
                       total.division->number, partial});
}

void TaskBuilder::Steps::begin(std::span<const scheduler::Use> uses, std::size_t awaited_steps) {
  if (awaited_steps > 1) step_.edges_.edit().signals.clear();
  awaited_.reserve(awaited_steps);
  task_.scheduler_->wait_for_room();
  scope_.emplace();
  std::vector<scheduler::Use> all = prelude_ ? prelude_->uses() : std::vector<scheduler::Use>();
  all.insert(all.end(), uses.begin(), uses.end());
  scheduler::Family* const family =
      scheduler::Family::of(scheduler_, all, after_, task_.edges_->points);
  // The folds and the handle lack the task's edges, and must not become children if it is none.
  if (family == nullptr) no_parent_.emplace(nullptr);
  reservation_.emplace(scheduler_.buffers(), all);
  if (family != nullptr) as_child_.emplace(*family, all, after_);
}

detail::View TaskBuilder::Steps::make_partial(std::size_t count, const scheduler::Reducer& reducer,
                                              const detail::TaskSpec& spec,
                                              const std::string& name) {
  return scheduler_.partial_pool().take(scheduler_.buffers(),
                                        {reducer, count * reducer.size, spec.device, name});
}

void TaskBuilder::Steps::add(const detail::TaskSpec& spec, const detail::LaunchWork& work,
                             Role role) {
  if (role == Role::kWork) {
    if (spec.device != step_.spec_.device) chunk_ahead_ = nullptr;
    step_.spec_ = spec;
    awaited_.push_back(step_.add(work));
    scheduler::Op& op = *detail::Internals::op(awaited_.back());
    if (is_queued(op.route())) chunk_ahead_ = &op;
    if (op.trace_id() == 0 || !task_.spec_.is_split) return;
    traced_chunks_.push_back(op.trace_id());
    return op.context().tracer().on_placed(
        op.trace_id(), *op.device(),
        str_format("its share has the {} rows from {}", work.chunk->end - work.chunk->begin,
                   work.chunk->begin));
  }
  TaskBuilder fold(*task_.scheduler_, {}, {});
  fold.spec_ = spec;
  Task task = fold.add(work);
  if (role == Role::kAwaitedFold) awaited_.push_back(std::move(task));
}

void TaskBuilder::Steps::add(const detail::TaskSpec& spec, const detail::ClosureWork& work) {
  step_.spec_ = spec;
  awaited_.push_back(step_.add(work));
}

Task TaskBuilder::Steps::finish() {
  using scheduler::Op;
  reservation_.reset();
  if (awaited_.size() == 1) return std::move(awaited_[0]);

  std::vector<scheduler::OpRef> members;
  members.reserve(awaited_.size());
  scheduler::Device* device = detail::Internals::op(awaited_[0])->device();
  for (const Task& step : awaited_) {
    if (members.emplace_back(*detail::Internals::op(step))->device() != device) device = nullptr;
  }
  const auto group = std::make_shared<scheduler::TaskGroup>(std::move(members));
  Op& op = Op::create<scheduler::Body>({.context = *task_.scheduler_,
                                        .device = device,
                                        .is_task = true,
                                        .name = task_.spec_.name,
                                        .location = task_.spec_.location,
                                        .priority = task_.spec_.priority,
                                        .is_join = true},
                                       0);
  op.add_first_handle();
  auto task = detail::Internals::make<Task>(&op);
  op.set_composite(group);
  for (const trace::Id chunk : traced_chunks_)
    op.context().tracer().on_member(chunk, op.trace_id(), Trace::Group::Kind::kSplitLaunch);
  for (const scheduler::OpRef& member : group->members())
    op.add_dependency(*member, scheduler::EdgeKind::kStatusOnly);
  if (!task_.edges_->signals.empty()) op.ask_for_report();
  task_.scheduler_->submit(op, {}, {.signals = task_.edges_->signals});
  return task;
}

}  // namespace tideline
