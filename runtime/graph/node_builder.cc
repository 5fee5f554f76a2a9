#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include <tideline/graph.h>

#include "base/label.h"
#include "devices/core/kernel_variants.h"
#include "runtime/graph/controlled_task.h"
#include "runtime/graph/recorded_steps.h"
#include "runtime/graph/recorder.h"
#include "runtime/submission/runs.h"
#include "runtime/submission/task_validator.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/bodies/closure.h"
#include "scheduler/execution/bodies/memory.h"

namespace tideline {
namespace {

struct InnerGraph {
  detail::Recorder::Inner& graph;
  std::span<const Substitution> substitutions;
  const ControlledTask* task = nullptr;  ///< Set if the graph was made for this one task.
};

}  // namespace

/// Turns a builder and its work into a node. A check that throws leaves the graph as it was.
class NodeBuilder::Entry : public TaskValidator {
 public:
  template <class Work>
  static Node run(const NodeBuilder& builder, const Work& work) {
    return labelled(Entry(builder), [&](Entry& entry) {
      detail::Recorder& recorder = entry.recorder_;
      recorder.check(builder.nodes_);
      const auto lock = recorder.lock();

      entry.record(work);
      return recorder.close(builder.nodes_);
    });
  }

 private:
  explicit Entry(const NodeBuilder& builder)
      : TaskValidator(builder.recorder_->scheduler(), builder.spec_, /*is_recorded=*/true),
        builder_(builder),
        recorder_(*builder.recorder_) {}

  void record(const detail::LaunchWork& work) {
    Signature signature;
    take(work, signature);
    std::vector<scheduler::LaunchChoice::Entry> launches;
    for (const scheduler::Device* device : devices_) {
      const KernelVariants::FunctionRef& function =
          detail::Internals::variants(work.kernel).on(device->core());
      node_.is_user_code |= function->info().is_user_code;
      // Each launch needs a record of its own for a bounds fault.
      const bool checks_bounds = function->info().fault_offset.has_value();
      node_.is_recordable &= !checks_bounds || device->executor() != nullptr;
      scheduler::Body& launch = create<scheduler::LaunchBody>(
          scheduler::LaunchBody::tail(*function, signature.operands.size()), function,
          check(*function, work, signature, *device), signature.arguments, work.grid.local_bytes,
          signature.operands,
          checks_bounds && device->executor() != nullptr
              ? std::make_shared<const std::string>(label())
              : nullptr);
      if (devices_.size() == 1) return void(append(launch));
      launches.emplace_back(&device->core(), &launch);
    }
    append(create<scheduler::LaunchChoice>(0, std::move(launches)));
  }

  [[gnu::flatten]] void record(const detail::ClosureWork& work) {
    take(work);
    node_.is_user_code = true;
    node_.is_recordable = spec_.is_capturable;
    node_.is_stateful = work.type.is_stateful;
    const std::size_t tail = scheduler::ClosureBody::tail(work.type);
    append(node_.is_stateful ? create<scheduler::StatefulClosureBody>(tail, work.type, work.closure)
                             : create<scheduler::ClosureBody>(tail, work.type, work.closure));
  }

  void record(const detail::CopyWork& work) {
    const bool is_staged = take(work);
    if (is_staged) recorder_.recorded().own(operands_.back().view->buffer);
    const auto operands = append(create<scheduler::CopyBody>(0, is_staged));
    if (work.from.window || work.to.window)
      recorder_.recorded().windowed_copies.push_back({operands[0], operands[1], label()});
  }

  void record(const detail::FillWork& work) {
    take(work);
    append(create<scheduler::FillBody>(0, work.pattern));
  }

  void record(const InnerGraph& inner) {
    if (inner.task == nullptr) check_is_for_many_tasks("a graph");
    check_substitutions(scheduler_, inner.substitutions, /*is_recorded=*/true);
    const scheduler::Control control = take_control(inner.task);
    if (inner.task != nullptr) add_snapshots(*inner.task);
    recorder_.include(inner.graph, inner.substitutions, spec_, control);
  }

  scheduler::Control take_control(const ControlledTask* task) const {
    scheduler::Control control{.rounds = builder_.rounds_, .stop_flag = builder_.stop_flag_};
    for (const auto& [flag, runs_if_set] : spec_.extras->conditions) {
      check_owner(scheduler_, flag);
      control.conditions.emplace_back(flag, runs_if_set);
    }
    if (control.rounds) {
      check_owner(scheduler_, control.stop_flag);
      if (control.stop_flag.window) throw_invalid("the flag of repeat_until() cannot be a window");
    }
    if (task == nullptr) return control;
    control.count = task->count();
    if (control.count) {
      const detail::View& count = control.count->view;
      check_owner(scheduler_, count);
      check_is_one_count(count);
    }
    if (control.rounds && (control.count || !task->snapshots().empty())) {
      throw_invalid(
          "a task that repeats cannot have Range::from or a snapshot: repeat a graph that has the "
          "task");
    }
    return control;
  }

  void add_snapshots(const ControlledTask& task) const {
    for (const auto& [original, copy] : task.snapshots()) {
      NodeBuilder copier(recorder_, "a snapshot for " + scheduler::task_label(spec_.name, {}),
                         spec_.location);
      copier.spec_.priority = spec_.priority;
      // Only in wrapped memory can the task's explicit edges have a bearing on the contents.
      if (original.buffer->directory().external_data() != nullptr) copier.nodes_ = builder_.nodes_;
      recorder_.recorded().own(copy.buffer);
      Entry::run(copier, detail::CopyWork{original, copy});
    }
  }

  template <class Body, class... Arguments>
  scheduler::Body& create(std::size_t tail, Arguments&&... arguments) {
    return recorder_.recorded().arena().create<Body>(tail, std::forward<Arguments>(arguments)...);
  }

  SmallVector<planning::Operand, 8> append(scheduler::Body& body) {
    scheduler::Recorded& recorded = recorder_.recorded();
    node_.body = &body;
    SmallVector<planning::Operand, 8> operands;
    for (const auto& [view, mode, param] : operands_) {
      planning::Operand& operand = operands.emplace_back();
      if (param != nullptr) {
        operand.param = recorded.id_of(*param);
      } else {
        recorded.describe(operand, *view, mode, [&] { return label(); });
      }
    }
    SmallVector<planning::DeviceId, 8> choice;
    for (const scheduler::Device* device : devices_)
      choice.push_back(static_cast<planning::DeviceId>(device->index()));
    node_.location = spec_.location;
    node_.choice = recorded.graph.add_choice(choice);
    node_.priority = spec_.priority;
    node_.seconds = static_cast<float>(std::min(spec_.seconds, 1e9));
    if (workload_.kernel != nullptr) node_.workload = &recorded.arena().keep(workload_);
    node_.ignores_failures = spec_.always_runs;
    node_.is_numbered = spec_.extras->sequence != nullptr;
    const planning::NodeId id = recorded.graph.add(node_, spec_.name, operands);
    if (spec_.extras->sequence) recorded.numbered.push_back({id, spec_.extras->sequence});
    return operands;
  }

  const NodeBuilder& builder_;
  detail::Recorder& recorder_;
  planning::Node node_;
};

NodeBuilder& NodeBuilder::after(const TimePoint&) & {
  throw_invalid(
      "{}: a graph cannot wait for or signal a time point; a run can, with rt.task().run(plan)",
      scheduler::task_label(spec_.name, spec_.location));
}

template <class Work>
[[gnu::visibility("hidden")]] Node NodeBuilder::record_controlled(const Work& work) const {
  scheduler::Scheduler& scheduler = recorder_->scheduler();
  ControlledTask task(scheduler, spec_);
  const Work plain_work = task.plain(work);
  detail::Recorder inner(scheduler.share());
  NodeBuilder plain(inner, {}, {});
  plain.spec_ = task.plain_spec();
  plain.record(plain_work);
  detail::Recorder::Inner taken = inner.as_inner();
  return Entry::run(*this, InnerGraph{taken, {}, &task});
}

template <class Work>
[[gnu::visibility("hidden")]] Node NodeBuilder::record(const Work& work) const {
  if (rounds_ || is_controlled(spec_, work)) return record_controlled(work);
  if (!has_steps(spec_, work)) return Entry::run(*this, work);
  Steps steps(*this);
  expand({recorder_->scheduler(), steps, /*is_recorded=*/true}, spec_, work);
  return steps.node();
}

Node NodeBuilder::add(const detail::LaunchWork& work) const { return record(work); }

Node NodeBuilder::add(const detail::ClosureWork& work) const { return record(work); }

Node NodeBuilder::add(const detail::CopyWork& work) const { return record(work); }

Node NodeBuilder::add(const detail::FillWork& work) const { return record(work); }

Node NodeBuilder::run(const Graph& graph, std::span<const Substitution> substitutions) const {
  detail::Recorder& inner = graph.recorder();
  if (&inner.scheduler() != &recorder_->scheduler())
    throw_invalid("the inner graph belongs to another runtime");
  std::unique_lock lock = inner.lock();
  detail::Recorder::Inner taken = inner.as_inner();
  lock.unlock();
  return Entry::run(*this, InnerGraph{taken, substitutions});
}

}  // namespace tideline
