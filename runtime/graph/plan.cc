#include <algorithm>
#include <utility>

#include <tideline/plan.h>
#include <tideline/task_builder.h>

#include "base/floating_point.h"
#include "runtime/graph/descriptions.h"
#include "runtime/submission/checks.h"
#include "runtime/submission/runs.h"
#include "scheduler/coherence/buffer_state.h"

namespace tideline {
namespace {

constexpr std::string_view kRunName = "run of a plan";

}  // namespace

scheduler::Plan& Plan::checked() const {
  if (!plan_) throw_invalid("the plan is an empty handle: make one with Graph::compile");
  check_process();
  if (plan_->scheduler().is_closed()) throw_invalid("the plan's runtime was destroyed");
  return *plan_;
}

Task Plan::run(std::span<const Substitution> substitutions, std::source_location location) const {
  const scheduler::Plan& plan = checked();
  return TaskBuilder(plan.scheduler(), std::string(kRunName), location).run(*this, substitutions);
}

Plan Plan::repeated(std::size_t rounds, const detail::View* flag) const {
  const scheduler::Plan& plan = checked();
  if (rounds_) throw_invalid("the plan repeats already");
  Plan result(plan_);
  result.rounds_ = rounds;
  if (flag == nullptr) return result;

  const scheduler::Use use = use_of(plan.scheduler(), *flag, AccessMode::kRead);
  std::vector<planning::Operand> accesses;
  accesses.reserve(plan.layout().boundary.size());
  for (const auto& [access, memory] : plan.layout().boundary) accesses.push_back(access);
  scheduler::check_stop_flag(plan.graph(), accesses,
                             {plan.recorded().find(*use.buffer), use.region});
  result.flag_ = *flag;
  return result;
}

std::vector<TaskTime> Plan::profile(std::span<const Substitution> substitutions,
                                    std::source_location location) const {
  const scheduler::Plan& plan = checked();
  const auto measurements =
      std::make_shared<std::vector<planning::Measurement>>(plan.recorded().graph.size());
  submit_run({.plan = plan_, .substitutions = substitutions, .measurements = measurements},
             {std::string(kRunName), location})
      .wait();
  std::vector<TaskTime> times;
  times.reserve(measurements->size());
  for (const auto& [seconds, device] : *measurements) {
    times.push_back(
        {std::chrono::duration<double>(seconds), plan.scheduler().devices()[device].get()});
  }
  return times;
}

std::size_t Plan::peak_memory(const DeviceContext& device) const {
  const scheduler::Plan& plan = checked();
  return plan.peak_memory(
      static_cast<planning::DeviceId>(device_of(plan.scheduler(), device).index()));
}

PlanLayout Plan::layout() const {
  const scheduler::Plan& plan = checked();
  const planning::CompiledGraph& compiled = plan.compiled();
  const planning::Layout& layout = plan.layout();
  const DefaultFloatingPointScope mode;
  std::vector<std::string> reasons = compiled.reasons();
  PlanLayout result{.makespan = std::chrono::duration<double>(compiled.makespan())};
  result.tasks.resize(plan.graph().size());
  std::vector<std::size_t> leaders;  // By piece of `layout`. Each of its shares is a piece here.
  for (planning::PieceId id = 0; id < layout.pieces.size(); ++id) {
    const planning::Piece& piece = layout.pieces[id];
    const std::size_t leader = leaders.emplace_back(result.pieces.size());
    std::vector<std::size_t> waits;
    for (const planning::PieceId earlier : layout.piece_waits[id]) {
      for (std::size_t index = leaders[earlier]; index != leaders[earlier + 1]; ++index)
        waits.push_back(index);
    }
    const auto add_piece = [&](planning::DeviceId device, std::size_t incoming_bytes) {
      result.pieces.push_back(
          {&plan.device(device), {}, waits, incoming_bytes, plan.method_of(id), leader});
    };
    if (!piece.joint) add_piece(piece.device, piece.incoming_bytes);
    for (std::size_t index = 0; piece.joint && index < piece.joint->shares.size(); ++index)
      add_piece(piece.joint->shares[index].device, piece.joint->shares[index].incoming_bytes);

    for (std::uint32_t index = 0, lane = 0; index < piece.size(); ++index) {
      while (piece.lanes[lane + 1] == index) ++lane;
      const planning::NodeId node = layout.order[piece.begin + index];
      std::size_t own = leader;
      while (result.pieces[own].device != &plan.device(layout.device_of(node))) ++own;
      result.pieces[own].tasks.push_back(compiled.recorded_id(node));
      PlanLayout::Task& task = result.tasks[compiled.recorded_id(node)];
      task = {std::string(plan.graph().name(node)),
              plan.graph().nodes[node].location,
              own,
              piece.joint ? 0 : lane,
              {},
              std::move(reasons[node])};
      if (plan.graph().nodes[node].is_block) task.reason = plan.describe_block(node);
      for (const std::uint32_t other : layout.waits[piece.begin + index]) {
        task.waits.push_back(compiled.recorded_id(layout.order[piece.begin + other]));
      }
    }
  }
  return result;
}

std::string Plan::describe() const {
  const PlanLayout planned = layout();
  const auto& [pieces, tasks, makespan] = planned;
  std::string text = str_format("{} tasks in {} pieces, expected to take {:.3g} s\n", tasks.size(),
                                pieces.size(), makespan.count());
  for (const auto& device : plan_->scheduler().devices()) {
    if (const std::size_t bytes = peak_memory(*device))
      text += str_format("{} holds up to {} bytes\n", device->name(), bytes);
  }
  return text + describe_pieces(planned);
}

std::string Plan::dot() const { return to_dot(layout()); }

}  // namespace tideline
