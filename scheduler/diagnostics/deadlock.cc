#include "scheduler/diagnostics/deadlock.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <unordered_set>

#include "base/errors.h"
#include "base/registry.h"
#include "scheduler/diagnostics/wait_for_graph.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {
namespace {

using namespace std::chrono_literals;

/// A wait inside a task, which a survey can see while this lives.
class InnerWait {
 public:
  InnerWait(Op& in, Op& on) : waiter(in), awaited(on) { Registry<InnerWait>::add(*this); }
  ~InnerWait() { Registry<InnerWait>::remove(*this); }
  InnerWait(const InnerWait&) = delete;
  InnerWait& operator=(const InnerWait&) = delete;

  const OpRef waiter;
  const OpRef awaited;
  const Op* const worker = Op::current();  // The piece, if the task is a plan's.
};

}  // namespace

void refuse_wait_for_own_successor(Op& awaited) {
  Op& waiter = Op::current()->acting_op(/*exactly=*/false);
  std::unordered_set<const Op*> seen;
  // The search is short, as this is before every wait. What it misses is found a little later.
  constexpr std::size_t kMostSeen = 64;
  for (std::vector<OpRef> open{OpRef(waiter)}; !open.empty() && seen.size() < kMostSeen;) {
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

void wait_watchfully(Op* awaited, const std::function<std::shared_ptr<Scheduler>()>& scheduler,
                     const std::function<bool(Deadline)>& wait) {
  Deadline::duration pause = 100ms;
  if (wait(deadline_after(pause))) return;
  std::optional<InnerWait> inner;
  if (Op::current() != nullptr && awaited != nullptr) {
    const Trampoline scope;
    inner.emplace(Op::current()->acting_op(/*exactly=*/true), *awaited);
  }
  for (std::string last_cycle; !wait(deadline_after(pause));) {
    pause = std::min<Deadline::duration>(2 * pause, 1s);
    const std::shared_ptr<Scheduler> owner = scheduler();
    // Links alone lead only backwards.
    if (!owner || (!owner->time_point_waits().oldest() && waits_inside_tasks(*owner).empty()))
      continue;
    const Deadline start = Deadline::clock::now();
    // A task whose own wait is in a cycle will throw, and so end it for those outside.
    const std::string cycle = WaitForGraph(*owner, inner.has_value()).cycle(awaited);
    if (!cycle.empty() && cycle == last_cycle) raise(ErrorCode::kDeadlock, "{}", cycle);
    last_cycle = cycle;
    pause = std::max(pause, 100 * (Deadline::clock::now() - start));
  }
}

bool all_started_tasks_wait(Scheduler& scheduler) {
  if (!scheduler.deferred_submitter().is_idle()) return false;
  std::unordered_set<const Op*> waiting;
  Registry<InnerWait>::for_each([&](const InnerWait& wait) {
    if (&wait.waiter->scheduler() != &scheduler || &wait.awaited->scheduler() != &scheduler) return;
    if (!wait.awaited->is_done()) waiting.insert({wait.waiter.get(), wait.worker});
  });
  bool any_waits = !waiting.empty();
  for (const auto& device : scheduler.devices()) {
    for (const OpRef& op : device->outstanding_ops()) {
      if (!waiting.contains(op.get()) && !op->waits_for_peer()) return false;
      any_waits = true;
    }
  }
  return any_waits;
}

std::vector<std::pair<OpRef, OpRef>> waits_inside_tasks(const Scheduler& scheduler) {
  std::vector<std::pair<OpRef, OpRef>> waits;
  Registry<InnerWait>::for_each([&](const InnerWait& wait) {
    if (&wait.waiter->scheduler() == &scheduler && &wait.awaited->scheduler() == &scheduler) {
      waits.emplace_back(wait.waiter, wait.awaited);
    }
  });
  return waits;
}

}  // namespace tideline::scheduler
