#include "runtime/submission/eager_steps.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/errors.h"
#include "runtime/submission/checks.h"
#include "scheduler/splitting/task_group.h"

namespace tideline {

void TaskBuilder::Steps::begin(std::span<const scheduler::Use> uses, std::size_t awaited_steps) {
  if (awaited_steps > 1) step_.signals_.clear();
  awaited_.reserve(awaited_steps);
  task_.scheduler_->wait_for_room();
  scope_.emplace();
  reservation_.emplace(task_.scheduler_->buffers(), uses);
}

detail::View TaskBuilder::Steps::make_partial(std::size_t count, const scheduler::Reducer& reducer,
                                              const detail::TaskSpec&) {
  return create_view(*task_.scheduler_, count, reducer.size,
                     {.alignment = reducer.size, .zero = reducer.identity()});
}

void TaskBuilder::Steps::add(const detail::TaskSpec& spec, const detail::LaunchWork& work,
                             Role role) {
  if (role == Role::kWork) {
    step_.spec_ = spec;
    awaited_.push_back(step_.add(work));
    const scheduler::Op& op = *detail::Internals::op(awaited_.back());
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
  task_.scheduler_->submit(op, {}, {.signals = task_.signals_});
  return task;
}

}  // namespace tideline
