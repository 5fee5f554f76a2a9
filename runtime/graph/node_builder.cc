#include <algorithm>
#include <array>
#include <utility>

#include <tideline/graph.h>

#include "base/label.h"
#include "devices/core/kernel_variants.h"
#include "runtime/graph/recorder.h"
#include "runtime/submission/runs.h"
#include "runtime/submission/task_validator.h"
#include "scheduler/execution/bodies/closure.h"
#include "scheduler/execution/bodies/memory.h"
#include "scheduler/execution/bodies/recorded_launch.h"

namespace tideline {
namespace {

using scheduler::RecordedLaunch;

struct InnerGraph {
  detail::Recorder::Inner graph;
  std::span<const Substitution> substitutions;
};

}  // namespace

/// Until its body is made, an exception leaves no trace of the task.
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
        recorder_(*builder.recorder_) {}

  void record(const detail::LaunchWork& work) {
    Signature signature;
    take(work, signature);
    for (const scheduler::Device* device : devices_) {
      const backend::Function& function =
          *detail::Internals::variants(work.kernel).on(device->core());
      check(function, signature, *device);
      node_.is_user_code |= function.info().is_user_code;
    }
    using Kind = RecordedLaunch::Source::Kind;
    SmallVector<RecordedLaunch::Source, 16> sources;
    SmallVector<std::byte, 128> constants;
    for (const auto& [access, param, value] : work.arguments) {
      if (access != nullptr) {
        sources.push_back(
            {access->view.is_tile ? Kind::kTile : Kind::kSlice, access->view.element_size});
        continue;
      }
      sources.push_back({param != nullptr ? Kind::kParam : Kind::kConstant,
                         static_cast<std::uint32_t>(value.size)});
      if (param != nullptr) continue;
      for (const std::byte byte : std::span(static_cast<const std::byte*>(value.bytes), value.size))
        constants.push_back(byte);
    }
    std::array<bool, 3> is_bound{};
    if (const auto* groups = work.groups)
      is_bound = {groups->x.param != nullptr, groups->y.param != nullptr,
                  groups->z.param != nullptr};
    append<RecordedLaunch>(0, work.kernel, signature.grid, is_bound, sources, constants);
  }

  void record(const detail::ClosureWork& work) {
    take(work);
    node_.is_user_code = true;
    node_.is_recordable = spec_.is_capturable;
    node_.is_stateful = work.type.is_stateful;
    const std::size_t tail = scheduler::ClosureBody::tail(work.type);
    node_.is_stateful ? append<scheduler::StatefulClosureBody>(tail, work.type, work.closure)
                      : append<scheduler::ClosureBody>(tail, work.type, work.closure);
  }

  void record(const detail::CopyWork& work) {
    const bool is_staged = take(work);
    if (is_staged) recorder_.recorded().own(operands_.back().view->buffer);
    const auto operands = append<scheduler::CopyBody>(0, is_staged);
    if (work.from.window || work.to.window)
      recorder_.recorded().windowed_copies.push_back({operands[0], operands[1], label()});
  }

  void record(const detail::FillWork& work) {
    take(work);
    append<scheduler::FillBody>(0, work.pattern);
  }

  void record(const InnerGraph& inner) {
    if (spec_.device != nullptr || !spec_.uses.empty() || spec_.always_runs || spec_.sequence) {
      throw_invalid(
          "on(), uses(), always() and numbered() are for single tasks, and not for a graph");
    }
    check_substitutions(scheduler_, inner.substitutions, /*is_recorded=*/true);
    recorder_.include(inner.graph, inner.substitutions, spec_);
  }

  template <class Body, class... Arguments>
  SmallVector<planning::Operand, 8> append(std::size_t tail, Arguments&&... arguments) {
    scheduler::Recorded& recorded = recorder_.recorded();
    node_.body = &recorded.arena().create<Body>(tail, std::forward<Arguments>(arguments)...);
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
    node_.work_items = static_cast<float>(work_items_);
    node_.ignores_failures = spec_.always_runs;
    const planning::NodeId id = recorded.graph.add(node_, spec_.name, operands);
    if (spec_.sequence) recorded.numbered.push_back({id, spec_.sequence});
    return operands;
  }

  detail::Recorder& recorder_;
  planning::Node node_;
};

NodeBuilder& NodeBuilder::after(const TimePoint&) & {
  throw_invalid(
      "{}: a graph cannot wait for or signal a time point; a run can, with rt.task().run(plan)",
      scheduler::task_label(spec_.name, spec_.location));
}

Node NodeBuilder::add(const detail::LaunchWork& work) const { return Entry::run(*this, work); }

Node NodeBuilder::add(const detail::ClosureWork& work) const { return Entry::run(*this, work); }

Node NodeBuilder::add(const detail::CopyWork& work) const { return Entry::run(*this, work); }

Node NodeBuilder::add(const detail::FillWork& work) const { return Entry::run(*this, work); }

Node NodeBuilder::run(const Graph& graph, std::span<const Substitution> substitutions) const {
  detail::Recorder& inner = graph.recorder();
  if (&inner.scheduler() != &recorder_->scheduler())
    throw_invalid("the inner graph belongs to another runtime");
  std::unique_lock lock = inner.lock();
  const InnerGraph work{inner.as_inner(/*with_interface=*/!substitutions.empty()), substitutions};
  lock.unlock();
  return Entry::run(*this, work);
}

}  // namespace tideline
