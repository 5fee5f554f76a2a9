#include "scheduler/ops/withdrawal.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "base/process.h"
#include "base/threading/later.h"
#include "scheduler/ops/cancellation.h"

namespace tideline::scheduler {
namespace {

constinit std::mutex withdrawals;

}  // namespace

/// The ops may have prerequisites in turn, and a long chain of them must not cause a recursion.
Prerequisites::~Prerequisites() {
  if (ops.empty()) return;
  const Trampoline scope;
  later([dropped = std::move(ops)] {});
}

bool Withdrawal::withdraw(Op& task) {
  if (task.is_done()) return false;
  check_process();
  const Trampoline scope;
  if (CompositeOp* const composite = task.composite()) return composite->withdraw(task);
  if (Cancellation::detach_fork(task) && withdraw(task, {})) return true;
  std::unique_lock lock(task.lock_);
  const auto action =
      task.find_extras() != nullptr && !task.is_done() ? task.extras().on_withdraw : nullptr;
  lock.unlock();
  return action && action();
}

bool Withdrawal::withdraw(Op& handle, std::span<Op* const> parts) {
  const std::lock_guard lock(withdrawals);
  const std::shared_ptr<OpContext> context = handle.context_if_pending();
  if (!context) return false;
  // The ops that are released below go on only when the caller's `Trampoline` ends.
  later([context, active = QuiescenceCounter::Hold(context->quiescence())] {});

  // An op that cannot be held is ready, so it has no waits left to cut.
  std::vector<Op*> held;
  held.reserve(parts.size() + 1);
  for (Op* part : parts) {
    if (hold(*part)) held.push_back(part);
  }
  const bool has_all_parts = held.size() == parts.size();
  if (has_all_parts && hold(handle)) held.push_back(&handle);
  const bool is_withdrawn = has_all_parts && omit(handle);

  if (is_withdrawn) {
    const auto prerequisites = std::make_shared<Prerequisites>();
    for (Op* part : parts) omit(*part);
    for (Op* op : held) cut_waits(*op, *prerequisites);
    std::unique_lock handle_lock(handle.lock_);
    handle.extras().prerequisites = prerequisites;
    Signals signals = handle.take_signals();
    handle_lock.unlock();

    for (const OpRef& follower :
         held.empty() ? std::vector<OpRef>() : handle.successors(EdgeKind::kAfter))
      add_stand_in(handle, *follower);
    if (!signals.points.empty()) {
      Op& signaller = create_stand_in(handle, refresh_prerequisites(handle));
      for (TimePoint& point : signals.points)
        signaller.add_signal(std::move(point), signals.has_users);
      signaller.add_dependency(handle, EdgeKind::kOrderOnly);
      signaller.commit();
    }
    // Later users of the data must not wait until a worker comes to the op.
    if (handle.take())
      later([&handle] { handle.context().runner().execute(handle, OpRunner::Caller::kOther); });
  }
  for (Op* op : held) op->release_hold();
  return is_withdrawn;
}

void Withdrawal::pass_on(Op& earlier, Op& follower) {
  const std::lock_guard lock(withdrawals);
  add_stand_in(earlier, follower);
}

/// The op's lock must be held. A numbered task cannot go missing, as others wait for its number.
bool Withdrawal::is_in_time(const Op& op) {
  const OpDetails* const details = op.details_.load();
  return op.state() == Op::State::kPending && !op.is_poisoned() &&
         (op.progress_.load() & Op::kClaimed) == 0 && (details == nullptr || !details->number);
}

/// Keeps an op that could be withdrawn, and is not ready, from becoming ready.
bool Withdrawal::hold(Op& op) {
  const std::lock_guard lock(op.lock_);
  std::uint32_t count = is_in_time(op) ? op.pending_count_.load() : 0;
  while (count != 0 && !op.pending_count_.compare_exchange_weak(count, count + 1)) {
  }
  return count != 0;
}

bool Withdrawal::omit(Op& op) {
  std::vector<Op*> released;
  {
    const std::lock_guard lock(op.lock_);
    if (!is_in_time(op)) return false;
    op.details();  // With details, the op's end leaves its state alone.
    op.fate_.store(Op::Fate::kOmitted);
    op.state_.store(Op::State::kCancelled);
    op.successors_.erase_if([&](const Op::Successor& successor) {
      if (successor.kind() == EdgeKind::kStatusOnly) released.push_back(&successor.op());
      return successor.kind() == EdgeKind::kStatusOnly;
    });
  }
  op.done_.notify();
  for (Op* successor : released) successor->release_hold();
  return true;
}

/// Moves the explicit waits of an omitted op to `prerequisites`, with those of its guard. Its
/// helpers are withdrawn too, and their waits are dropped, since those follow from the others.
void Withdrawal::cut_waits(Op& held, Prerequisites& prerequisites) {
  Prerequisites implied;
  held.add_hold();
  std::vector<std::pair<Op*, Prerequisites*>> open{{&held, &prerequisites}};
  while (!open.empty()) {
    const auto [op, cut] = open.back();
    open.pop_back();
    std::unique_lock lock(op->lock_);
    const auto waits = std::exchange(op->details().time_point_waits, {});
    const std::vector<OpRef> helpers = std::exchange(op->extras().helpers, {});
    const OpRef reader = op->extras().guard.reader;
    lock.unlock();

    for (const std::shared_ptr<TimePointWait>& wait : waits) {
      if (TimePoint point = wait->end(nullptr); point.signal)
        cut->points.push_back(std::move(point));
    }
    for (const OpRef& earlier :
         op->layout_.follows() ? std::span<OpRef>(op->followed()) : std::span<OpRef>()) {
      cut->ops.push_back(earlier);
      const std::lock_guard earlier_lock(earlier->lock_);
      earlier->successors_.erase_if([op](const Op::Successor& successor) {
        const bool is_cut = &successor.op() == op && successor.kind() == EdgeKind::kAfter;
        if (is_cut) --op->pending_count_;
        return is_cut;
      });
    }
    const auto add_helper = [&](const OpRef& helper, Prerequisites* target) {
      if (!helper || !hold(*helper)) return;
      omit(*helper) ? void(open.emplace_back(helper.get(), target)) : helper->release_hold();
    };
    add_helper(reader, cut);
    for (const OpRef& helper : helpers) add_helper(helper, &implied);
    op->release_hold();
  }
}

/// Drops the prerequisites that are met, and takes in those of the ops that were withdrawn too.
/// Returns null if none is left.
const Prerequisites* Withdrawal::refresh_prerequisites(Op& withdrawn) {
  const auto prerequisites_of = [](const Op& op) {
    const OpExtras* const extras = op.find_extras();
    return extras != nullptr ? extras->prerequisites.get() : nullptr;
  };
  Prerequisites* const own = prerequisites_of(withdrawn);
  if (own == nullptr) return nullptr;
  std::vector<OpRef> open = std::exchange(own->ops, {});
  std::unordered_set<const Op*> seen;
  for (std::size_t next = 0; next < open.size(); ++next) {
    const OpRef op = open[next];
    if (!seen.insert(op.get()).second) continue;
    if (!op->is_retired()) own->ops.push_back(op);
    if (const Prerequisites* const theirs = prerequisites_of(*op)) {
      open.insert(open.end(), theirs->ops.begin(), theirs->ops.end());
      own->points.insert(own->points.end(), theirs->points.begin(), theirs->points.end());
    }
  }
  const auto key = [](const TimePoint& point) {
    return std::pair(point.signal.get(), point.value);
  };
  std::ranges::sort(own->points, {}, key);
  own->points.erase(std::ranges::unique(own->points, {}, key).begin(), own->points.end());
  return own->ops.empty() && own->points.empty() ? nullptr : own;
}

/// The stand-in is not committed. It passes on no failure, since the withdrawn op has ended well.
Op& Withdrawal::create_stand_in(Op& withdrawn, const Prerequisites* prerequisites) {
  const std::string name = "the withdrawn " + withdrawn.label();
  Op& op = Op::create<Body>(
      {.context = withdrawn.context(), .name = name, .ignores_failures = true, .follows = true}, 0);
  if (prerequisites == nullptr) return op;
  for (const OpRef& earlier : prerequisites->ops) {
    op.add_dependency(*earlier, EdgeKind::kAfter);
    op.followed().push_back(earlier);
  }
  for (const TimePoint& point : prerequisites->points)
    op.context().time_point_waits().add(op, point);
  return op;
}

/// `follower` must be held or being built.
void Withdrawal::add_stand_in(Op& withdrawn, Op& follower) {
  const Prerequisites* const prerequisites = refresh_prerequisites(withdrawn);
  if (prerequisites == nullptr) return;
  Op& stand_in = create_stand_in(withdrawn, prerequisites);
  follower.add_late_dependency(stand_in, EdgeKind::kData);
  follower.add_helper(stand_in);
  stand_in.commit();
}

}  // namespace tideline::scheduler
