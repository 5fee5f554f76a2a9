#include "scheduler/diagnostics/nested_wait.h"

#include <unordered_set>

#include "scheduler/execution/dispatcher.h"

namespace tideline::scheduler {

std::vector<std::pair<OpRef, OpRef>> NestedWait::all(const OpContext& context) {
  std::vector<std::pair<OpRef, OpRef>> waits;
  Registry<NestedWait>::for_each([&](const NestedWait& wait) {
    if (wait.is_within(context)) waits.emplace_back(wait.waiter_->body_op(), wait.awaited_);
  });
  return waits;
}

bool NestedWait::all_started_tasks_wait(OpContext& context) {
  if (!Dispatcher::of(context).deferred_submitter().is_idle()) return false;
  std::unordered_set<const Op*> waiting;
  Registry<NestedWait>::for_each([&](const NestedWait& wait) {
    if (wait.is_within(context) && !wait.awaited_->is_done())
      waiting.insert({wait.waiter_.get(), wait.worker_op_});
  });
  bool any_waits = !waiting.empty();
  for (const auto& device : context.devices()) {
    for (const OpRef& op : outstanding_ops(*device)) {
      if (!waiting.contains(op.get()) && !op->waits_for_peer()) return false;
      any_waits = true;
    }
  }
  return any_waits;
}

}  // namespace tideline::scheduler
