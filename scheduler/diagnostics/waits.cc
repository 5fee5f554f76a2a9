#include "scheduler/diagnostics/waits.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>

#include <tideline/interruption.h>

#include "base/errors.h"
#include "scheduler/coherence/publisher.h"
#include "scheduler/diagnostics/direct_wait.h"
#include "scheduler/diagnostics/inline_wait.h"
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
  return context.time_point_waits().oldest() || NestedWait::count() != 0;
}

/// The search for cycles during one long wait: for `awaited`, or else for all ops of a context.
class CycleSearch {
 public:
  /// A wait that `has_timeout` is never a deadlock. But it should not time out only because the
  /// waiter's own run holds the slot that `awaited` needs, so it still relaxes runs.
  CycleSearch(Op* awaited, bool has_timeout) : awaited_(awaited), has_timeout_(has_timeout) {
    if (Op::current() == nullptr || awaited == nullptr) return;
    const Trampoline scope;
    InlineWait::name_outermost_waiter();
    waiter_ = OpRef(current_task(/*exactly=*/true));
    if (!has_timeout) nested_.emplace(*waiter_, *awaited);
    last_search_ = Deadline::clock::now();
  }

  /// Returns the least pause before the next call. Throws if it finds the same cycle twice.
  Deadline::duration search(OpContext& context) {
    // So that many waiters together use no more of the CPU than a few.
    constexpr std::chrono::milliseconds kPausePerWaiter{20};
    const Deadline::duration pause = kPausePerWaiter * NestedWait::count();
    const Deadline start = Deadline::clock::now();
    const Deadline before = std::exchange(last_search_, start);
    if (!has_timeout_ && (context.free_of_cycles_at().load() > before || !may_have_cycle(context)))
      return pause;

    // A task whose own wait is in a cycle will throw, which ends the cycle for waiters outside it.
    WaitForGraph graph(context, /*with_nested_waits=*/static_cast<bool>(waiter_));
    if (has_timeout_) graph.add_wait(*waiter_->body_op(), *awaited_);
    if (nested_ && graph.cycle(nullptr).empty()) context.free_of_cycles_at().store(start);
    const std::string cycle =
        graph.relax_cycle(awaited_) || has_timeout_ ? "" : graph.cycle(awaited_);
    if (!cycle.empty() && cycle == last_cycle_) raise(ErrorCode::kDeadlock, "{}", cycle);
    last_cycle_ = cycle;
    return std::max(cycle.empty() ? pause : Deadline::duration(),
                    100 * (Deadline::clock::now() - start));
  }

 private:
  Op* const awaited_;
  const bool has_timeout_;
  OpRef waiter_;  // Null outside a task.
  std::optional<NestedWait> nested_;
  Deadline last_search_ = Deadline::clock::now();
  std::string last_cycle_;
};

/// Exactly one of `awaited` and `whole` is not null. Only a task may give a `deadline`.
void wait_checking_cycles(Op* awaited, OpContext* whole, const std::function<bool(Deadline)>& wait,
                          Deadline deadline = kNoDeadline) {
  using namespace std::chrono_literals;
  const auto is_over_after = [&](Deadline::duration pause) {
    const Deadline until = std::min(deadline, deadline_after(pause));
    return detail::wait_interruptibly(wait, until) || until == deadline;
  };
  if (is_over_after(kFirstPause)) return;
  CycleSearch search(awaited, deadline != kNoDeadline);
  for (Deadline::duration pause = deadline != kNoDeadline ? 0s : kFirstPause;
       !is_over_after(pause);) {
    pause = std::clamp<Deadline::duration>(2 * pause, kFirstPause, 1s);
    const std::shared_ptr<OpContext> context =
        awaited != nullptr ? awaited->context_if_pending() : whole->shared_from_this();
    if (context) pause = std::max(pause, search.search(*context));
  }
}

/// A wait with no timeout, inside a task.
void wait_in_task(Op& op) {
  if (op.poll()) return;
  check_may_wait();
  if (Op::current() == &op || op.is_held()) check_not_own_successor(op);
  const Device* const device = Op::current()->device();
  const auto is_done_by = [&](Deadline until) { return op.await(until); };
  if (op.device() == device && op.is_running_on_worker()) {
    if (spin_until([&] { return op.is_done(); })) return;
    device->executor()->join(is_done_by);
  }
  if (!op.is_done()) wait_checking_cycles(&op, nullptr, is_done_by);
  device->executor()->wait_for_turn();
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

namespace {

[[gnu::noinline]] bool wait_for_other_thread(Op& op, Deadline deadline) {
  const auto is_done_by = [&](Deadline until) { return op.await(until); };
  if (deadline == kNoDeadline && Op::current() != nullptr) {
    wait_in_task(op);
  } else if (deadline == kNoDeadline) {
    poll_for(op);
    if (!op.poll()) {
      check_may_wait();
      wait_checking_cycles(op, is_done_by);
    }
  } else if (Op::current() != nullptr && !Trampoline::active() && !op.poll()) {
    wait_checking_cycles(&op, nullptr, is_done_by, deadline);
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

}  // namespace

[[gnu::flatten]] bool wait_for_task(Op& op, Deadline deadline) {
  const bool has_run =
      deadline == kNoDeadline && Op::current() != nullptr && InlineWait::try_run(op);
  return (has_run && op.has_succeeded() && !Publisher::has_work()) ||
         wait_for_other_thread(op, deadline);
}

}  // namespace tideline::scheduler
