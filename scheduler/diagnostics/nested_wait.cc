#include "scheduler/diagnostics/nested_wait.h"

#include <unordered_set>

#include "scheduler/diagnostics/inline_wait.h"
#include "scheduler/execution/dispatcher.h"

namespace tideline::scheduler {

std::vector<std::pair<OpRef, OpRef>> NestedWait::all(const OpContext& context) {
  std::vector<std::pair<OpRef, OpRef>> waits;
  Registry<NestedWait>::for_each([&](const NestedWait& wait) {
    if (wait.is_within(context)) waits.emplace_back(wait.waiter_->body_op(), wait.awaited_);
  });
  for (InlineWait::Snapshot& wait : InlineWait::all(context))
    waits.emplace_back(wait.waiter->body_op(), std::move(wait.awaited));
  return waits;
}

bool NestedWait::all_started_tasks_wait(OpContext& context) {
  if (!Dispatcher::of(context).deferred_submitter().is_idle()) return false;
  std::unordered_set<const Op*> waiting;
  Registry<NestedWait>::for_each([&](const NestedWait& wait) {
    if (wait.is_within(context) && !wait.awaited_->is_done())
      waiting.insert({wait.waiter_.get(), wait.worker_op_});
  });
  // A thread's waits come from the innermost outwards.
  for (const InlineWait::Snapshot& wait : InlineWait::all(context)) {
    if (!waiting.contains(wait.awaited.get())) return false;
    waiting.insert({wait.waiter.get(), wait.worker_op});
  }
  bool any_waits = !waiting.empty();
  for (const auto& device : context.devices()) {
    for (const OpRef& op : outstanding_ops(*device)) {
      const bool waits_for_peer = op->find_deferral() != nullptr && op->deferral().waits_for_peer();
      if (!waiting.contains(op.get()) && !waits_for_peer) return false;
      any_waits = true;
    }
  }
  return any_waits;
}

}  // namespace tideline::scheduler
