#include "runtime/submission/runs.h"

#include <utility>

#include "runtime/submission/checks.h"
#include "scheduler/replay/control/loop.h"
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

  scheduler::RunSpec run{.plan = request.plan,
                         .table = request.substitutions.empty()
                                      ? plan.default_table()
                                      : scheduler::share_in_op_memory<scheduler::BindingTable>(
                                            *plan.default_table(), recorded, request.substitutions),
                         .name = spec.name,
                         .location = spec.location,
                         .priority = spec.priority,
                         .edges = edges,
                         .measurements = request.measurements};
  plan.check(*run.table, request.rounds.value_or(1));
  scheduler::Repetition repetition{.most = request.rounds.value_or(1),
                                   .round_param = recorded.round_id()};
  if (const detail::View* flag = request.flag)
    repetition.flag = {recorded.find(*flag->buffer), flag->region};
  const bool is_loop = scheduler::check_run_as_child(run, repetition) || request.rounds;

  const Trampoline scope;
  // Runs that take numbers must get their slots in the order of those numbers.
  std::unique_lock<std::mutex> lock;
  if (!recorded.numbered.empty()) {
    lock = plan.lock_numbering();
    run.numbers =
        std::make_shared<scheduler::Numbers>(recorded.numbered, request.rounds.value_or(1));
  }
  const scheduler::OpRef handle =
      is_loop ? scheduler::submit_loop(run, repetition) : scheduler::Run::submit(run).handle;
  handle->retain(scheduler::Op::kHandle);
  return detail::Internals::make<Task>(handle.get());
}

}  // namespace tideline
