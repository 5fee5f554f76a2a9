#include "scheduler/diagnostics/waits.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <unordered_set>

#include <tideline/interruption.h>

#include "base/errors.h"
#include "scheduler/coherence/publisher.h"
#include "scheduler/diagnostics/direct_wait.h"
#include "scheduler/diagnostics/nested_wait.h"
#include "scheduler/diagnostics/wait_for_graph.h"

namespace tideline::scheduler {
namespace {

/// How long a wait lasts before it looks for a cycle.
constexpr std::chrono::milliseconds kFirstPause{100};

/// Throws if `awaited` is the task that the calling thread runs, or one of its successors.
void check_not_own_successor(Op& awaited) {
  Op& waiter = current_task(/*exactly=*/false);
  std::unordered_set<const Op*> seen;
  // This search comes before every nested wait, so it is short. A later one finds what it misses.
  constexpr std::size_t kMostSeen = 64;
  for (std::vector<OpRef> open{waiter.body_op()}; !open.empty() && seen.size() < kMostSeen;) {
    const OpRef op = std::move(open.back());
    open.pop_back();
    if (op.get() == &awaited) {
      raise(ErrorCode::kDeadlock,
            "there is a cycle: {} waits for {}, which cannot end before it does", waiter.label(),
            awaited.label());
    }
    for (OpRef& successor : op->successors()) {
      if (seen.insert(successor.get()).second) open.push_back(std::move(successor));
    }
  }
}

/// Edges lead only to earlier ops, so a cycle needs a time point or a nested wait.
bool may_have_cycle(OpContext& context) {
  return context.time_point_waits().oldest() || !NestedWait::all(context).empty();
}

/// Exactly one of `awaited` and `whole` is not null.
void wait_checking_cycles(Op* awaited, OpContext* whole,
                          const std::function<bool(Deadline)>& wait) {
  using namespace std::chrono_literals;
  Deadline::duration pause = kFirstPause;
  const auto ends_in_pause = [&] {
    return detail::wait_interruptibly(wait, deadline_after(pause));
  };
  if (ends_in_pause()) return;
  std::optional<NestedWait> nested;
  if (Op::current() != nullptr && awaited != nullptr) {
    const Trampoline scope;
    nested.emplace(current_task(/*exactly=*/true), *awaited);
  }
  for (std::string last_cycle; !ends_in_pause();) {
    pause = std::min<Deadline::duration>(2 * pause, 1s);
    const std::shared_ptr<OpContext> context =
        awaited != nullptr ? awaited->context_if_pending() : whole->shared_from_this();
    if (!context || !may_have_cycle(*context)) continue;
    const Deadline start = Deadline::clock::now();
    // A task whose own wait is in a cycle will throw, which ends the cycle for waiters outside it.
    const WaitForGraph graph(*context, nested.has_value());
    const std::string cycle = graph.relax_cycle(awaited) ? "" : graph.cycle(awaited);
    if (!cycle.empty() && cycle == last_cycle) raise(ErrorCode::kDeadlock, "{}", cycle);
    last_cycle = cycle;
    pause = std::max(pause, 100 * (Deadline::clock::now() - start));
  }
}

/// A task's wait with a timeout is never a deadlock. But it should not time out only because the
/// waiter's own run holds the slot that `awaited` needs.
void wait_relaxing_runs(Op& awaited, Deadline deadline) {
  for (Deadline::duration pause = kFirstPause; deadline_after(pause) < deadline; pause *= 2) {
    if (awaited.await(deadline_after(pause))) return;
    const std::shared_ptr<OpContext> context = awaited.context_if_pending();
    if (!context) return;
    OpRef waiter;
    {
      const Trampoline scope;
      waiter = OpRef(current_task(/*exactly=*/true));
    }
    WaitForGraph graph(*context);
    graph.add_wait(*waiter->body_op(), awaited);
    graph.relax_cycle(&awaited);
  }
}

}  // namespace

void wait_checking_cycles(Op& awaited, const std::function<bool(Deadline)>& wait) {
  wait_checking_cycles(&awaited, nullptr, wait);
}

void wait_checking_cycles(OpContext& context, const std::function<bool(Deadline)>& wait) {
  wait_checking_cycles(nullptr, &context, wait);
}

void check_may_wait() {
  if (!Trampoline::active()) return;
  raise(ErrorCode::kDeadlock, "a native function or a signal's callback cannot wait for tasks");
}

void wait_for_publication(const OpContext* context) {
  const OpRef publication = Publisher::observe(context);
  if (!publication || Trampoline::active()) return;
  publication->await(kNoDeadline);
  if (const FailureRef failure = publication->failure()) {
    failure->seen.store(true);
    throw TaskError(publication->label() + " failed: " + failure->error.what(), failure);
  }
}

bool is_task_done(Op& op) {
  if (!op.poll()) return false;
  const OpRef publication = Publisher::observe(&op.context());
  return !publication || (!Trampoline::active() && publication->await(kNoDeadline));
}

bool wait_for_task(Op& op, Deadline deadline) {
  if (deadline == kNoDeadline) poll_for(op);
  if (deadline == kNoDeadline && !op.poll()) {
    check_may_wait();
    if (Op::current() != nullptr && (Op::current() == &op || op.is_held()))
      check_not_own_successor(op);
    wait_checking_cycles(op, [&](Deadline until) { return op.await(until); });
  } else if (Op::current() != nullptr && !Trampoline::active() && !op.poll()) {
    wait_relaxing_runs(op, deadline);
  }
  if (!op.await(deadline)) return false;
  const FailureRef failure = op.failure();
  if (!failure) {
    wait_for_publication(&op.context());
    return true;
  }
  is_task_done(op);  // The results of its predecessors must be published all the same.
  failure->seen.store(true);
  std::rethrow_exception(op.error());
}

}  // namespace tideline::scheduler
