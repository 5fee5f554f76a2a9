// What a Task handle does with its op.

#include <mutex>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "base/process.h"
#include "base/threading/later.h"
#include "scheduler/diagnostics/deadlock.h"
#include "scheduler/ops/op.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {

void refuse_wait_in_callback() {
  if (!Trampoline::active()) return;
  raise(ErrorCode::kDeadlock, "a native function or a signal's callback cannot wait for tasks");
}

void wait_for_publication(const Scheduler* scheduler) {
  const OpRef publication = Publisher::observe(scheduler);
  if (!publication || Trampoline::active()) return;
  publication->await(kNoDeadline);
  if (const FailureRef failure = publication->failure()) {
    failure->seen.store(true);
    throw TaskError(publication->label() + " failed: " + failure->error.what(), failure);
  }
}

bool Op::is_seen_done() {
  if (!poll()) return false;
  const OpRef publication = Publisher::observe(&scheduler_);
  return !publication || (!Trampoline::active() && publication->await(kNoDeadline));
}

bool Op::poll() {
  const State state = state_.load();
  if (state >= State::kCancelled) return true;
  check_process();
  // The thread that ends it may be this one, in a signal's callback.
  if (state == State::kEnding && !Trampoline::active()) return wait_until_done(kNoDeadline);
  if (route_ >= Route::kCompute) {
    const std::lock_guard lock(lock_);
    want_end();
  }
  return false;
}

bool Op::wait_until_done(Deadline deadline) {
  const auto done = [&] { return is_done(); };
  if (spin_for_result(done, deadline)) return true;
  // This spares all other ops a fence at their end. Its end sees the flag, or is seen from here on.
  {
    const std::lock_guard lock(lock_);
    has_sleepers_ = true;
  }
  return done_.sleep(done, deadline);
}

bool Op::await(Deadline deadline) { return poll() || wait_until_done(deadline) || poll(); }

bool Op::wait(Deadline deadline) {
  if (deadline == kNoDeadline && !poll()) {
    refuse_wait_in_callback();
    if (current() != nullptr && (current() == this || pending_count_.load() != 0))
      refuse_wait_for_own_successor(*this);
    wait_watchfully(
        this, [&] { return scheduler_if_pending(); }, [&](Deadline until) { return await(until); });
  }
  if (!await(deadline)) return false;
  const FailureRef failure = this->failure();
  if (!failure) {
    wait_for_publication(&scheduler_);
    return true;
  }
  is_seen_done();  // Its predecessors' results count all the same.
  failure->seen.store(true);
  std::rethrow_exception(details().report);
}

std::shared_ptr<Scheduler> Op::scheduler_if_pending() {
  const std::lock_guard lock(lock_);
  return is_done() ? nullptr : scheduler_.shared_from_this();
}

bool Op::cancel(std::string_view reason) {
  if (!is_done()) check_process();
  const Trampoline scope;
  if (is_composite_) return composite()->cancel();
  if (skip_now(str_format(" was cancelled{}", reason))) return true;
  asked_to_stop_.store(true, std::memory_order_relaxed);
  std::unique_lock lock(lock_);
  const Details* details = details_.load(std::memory_order_acquire);
  const auto* action = details != nullptr && !is_done() ? details->on_cancel.get() : nullptr;
  lock.unlock();
  return action != nullptr && (*action)();
}

bool Op::acknowledge_stop() {
  if (!is_asked_to_stop()) return false;
  details().has_acknowledged_stop.store(true);
  return true;
}

void Op::on_cancel(std::function<bool()> action) {
  auto owned = std::make_unique<const std::function<bool()>>(std::move(action));
  const std::lock_guard lock(lock_);
  details().on_cancel = std::move(owned);
}

void Op::skip(const FailureRef& failure) {
  inherit(failure);
  skip_now(" was skipped");
}

/// For an op that needs a cancelled one. That may keep its place for long, and so must this one,
/// but those who wait for it need not.
void Op::skip_if_poisoned() {
  if (is_poisoned_.load() && !is_composite_)
    later([op = OpRef(*this)] { op->skip_now(" was skipped"); });
}

/// Makes it done for its handles, its signals and what needs it, unless it has started.
bool Op::skip_now(std::string_view outcome) {
  std::optional<QuiescenceCounter::Hold> hold;  // For the followers that it takes over.
  std::vector<TimePoint> signals;
  std::vector<std::pair<OpRef, EdgeKind>> dependants;

  FailureRef failure;
  std::exception_ptr error;
  {
    const std::lock_guard lock(lock_);
    if (state_.load() != State::kPending) return false;
    hold.emplace(scheduler_.quiescence());
    Details& details = this->details();
    const std::string message = label() + std::string(outcome);
    if (!details.failure) {
      details.failure = std::make_shared<Failure>(Error(ErrorCode::kCancelled, message));
      details.failure_is_own = true;
    }
    failure = details.failure;
    const std::string cause = failure->error.what();
    error = details.report = std::make_exception_ptr(
        TaskError(details.failure_is_own ? cause : message + ": " + cause, failure));
    signals.swap(details.signals);
    for (auto& [object, until] : details.kept) {
      if (until == Until::kEndOrCancellation) object.reset();
    }
    successors_.erase_if([&](const Successor& successor) {
      if (passes_failures(successor.kind()))
        dependants.emplace_back(successor.op(), successor.kind());
      return successor.kind() == EdgeKind::kStatusOnly;
    });
    is_poisoned_.store(true);
    state_.store(State::kCancelled);
    body().on_given_up();
  }

  for (const TimePoint& point : signals) {
    if (point.signal->value() < point.value) point.signal->fail(error);
  }
  done_.notify();
  for (const auto& [op, kind] : dependants) {
    op->inherit(failure);
    kind == EdgeKind::kStatusOnly ? op->release_hold() : op->skip_if_poisoned();
  }
  end_time_point_waits();
  return true;
}

std::string Op::status() {
  switch (state_.load()) {
    case State::kPending:
      return route_ == Route::kWorker ? "is ready, and waits for a thread" : "is ready";
    case State::kStarted: {
      const std::lock_guard lock(lock_);
      const Details* details = details_.load();
      const std::string doing = details != nullptr && details->waits_for
                                    ? "waits for " + *details->waits_for
                                    : "is running";
      return asked_to_stop_.load() ? doing + ", and was asked to stop" : doing;
    }
    case State::kEnqueued:
      return str_format("is in the device's queue, with timeline value {}", value());
    case State::kCancelled:
      return "was cancelled";
    default:
      return "is ending";
  }
}

}  // namespace tideline::scheduler
