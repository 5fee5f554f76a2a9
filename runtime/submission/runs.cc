#include "runtime/submission/runs.h"

#include <utility>

#include "runtime/submission/checks.h"
#include "scheduler/replay/loop.h"
#include "scheduler/replay/run.h"

namespace tideline {

void check_substitutions(const scheduler::Scheduler& scheduler,
                         std::span<const Substitution> substitutions, bool is_recorded) {
  for (const Substitution& substitution : substitutions) {
    if (substitution.param) continue;
    check_owner(scheduler, substitution.from);
    check_owner(scheduler, substitution.to);
    if (substitution.from.window || substitution.to.window)
      throw_invalid("a window cannot be bound: bind its parameters");
    if (!is_recorded && substitution.to.buffer->is_placeholder())
      throw_invalid("a run cannot be given a scratch buffer");
  }
}

Task submit_run(const RunRequest& request, const detail::TaskSpec& spec,
                const scheduler::Edges& edges) {
  scheduler::Plan& plan = *request.plan;
  const scheduler::Recorded& recorded = plan.recorded();
  check_substitutions(plan.scheduler(), request.substitutions, /*is_recorded=*/false);
  plan.scheduler().wait_for_room();

  scheduler::OpRef handle;
  const Trampoline scope;
  plan.take_slot([&](scheduler::InFlightSlot& in_flight) {
    scheduler::RunSpec run{.plan = request.plan,
                           .in_flight = in_flight,
                           .table = request.substitutions.empty()
                                        ? in_flight.table
                                        : std::make_shared<scheduler::BindingTable>(
                                              *in_flight.table, recorded, request.substitutions),
                           .previous = in_flight.last,
                           .name = spec.name,
                           .location = spec.location,
                           .priority = spec.priority,
                           .edges = edges,
                           .measurements = request.measurements};
    run.table->check(recorded);
    if (!recorded.numbered.empty()) {
      run.numbers =
          std::make_shared<scheduler::Numbers>(recorded.numbered, request.rounds.value_or(1));
    }
    if (!request.rounds) {
      scheduler::Run::Ops ops = scheduler::Run::submit(run);
      handle = in_flight.last_handle = std::move(ops.handle);
      return std::move(ops.marker);
    }
    scheduler::Repetition repetition{*request.rounds};
    if (const detail::View* flag = request.flag)
      repetition.flag = {recorded.find(*flag->buffer), flag->region};
    return handle = in_flight.last_handle = scheduler::submit_loop(run, repetition);
  });
  handle->retain(scheduler::Op::kHandle);
  return detail::Internals::make<Task>(handle.get());
}

}  // namespace tideline
