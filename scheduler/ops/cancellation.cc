#include "scheduler/ops/cancellation.h"

#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/process.h"
#include "base/threading/later.h"

namespace tideline::scheduler {

bool Cancellation::cancel(Op& op, std::string_view reason) {
  if (!op.is_done()) check_process();
  const Trampoline scope;
  if (CompositeOp* const composite = op.composite()) return composite->cancel();
  if (detach_fork(op) && skip_now(op, str_format(" was cancelled{}", reason))) {
    if (const OpExtras* extras = op.find_extras(); extras != nullptr && extras->guard.reader)
      cancel(*extras->guard.reader, reason);
    return true;
  }
  const StopRequest::Action* const action = op.stop_request().make();
  return action != nullptr && !op.is_done() && (*action)();
}

void Cancellation::skip(Op& op, const FailureRef& failure) {
  op.inherit(failure);
  if (op.is_poisoned()) skip_now(op, " was skipped");
}

[[gnu::noinline]] void Cancellation::skip_if_poisoned(Op& op) {
  if (op.is_poisoned() && op.composite() == nullptr)
    later([kept = OpRef(op)] { skip_now(*kept, " was skipped"); });
}

bool Cancellation::detach_fork(Op& op) {
  if (op.fork().depth == 0) return true;
  if (const std::shared_ptr<OpContext> context = op.context_if_pending()) {
    const auto open = context->keep_devices_open();
    if (!op.is_done()) op.device()->executor()->release_fork(op);
  }
  return (op.progress_.load(std::memory_order_acquire) & Op::kOffered) != 0;
}

/// Makes the op done for its handles and signals, and skips its dependants. Returns false, and does
/// nothing, if the op has started.
bool Cancellation::skip_now(Op& op, std::string_view outcome) {
  std::optional<QuiescenceCounter::Hold> hold;  // For the successors that are released below.
  std::vector<TimePoint> signals;
  std::vector<std::pair<OpRef, EdgeKind>> dependants;
  {
    const std::lock_guard lock(op.lock_);
    if (op.state_.load() != Op::State::kPending || op.fate_.load() == Op::Fate::kOmitted)
      return false;
    hold.emplace(op.context().quiescence());
    OpDetails& details = op.details();
    FailureState& failure = details.failure;
    const std::string message = op.label() + std::string(outcome);
    if (!failure.cause) {
      failure.cause = std::make_shared<Failure>(Error(ErrorCode::kCancelled, message));
      failure.is_own = true;
    }
    const std::string cause = failure.cause->error.what();
    failure.error = std::make_exception_ptr(
        TaskError(failure.is_own ? cause : message + ": " + cause, failure.cause));
    signals.swap(details.signals.points);
    for (auto& [object, until] : details.kept) {
      if (until == Until::kEndOrCancellation) object.reset();
    }
    op.successors_.erase_if([&](const Op::Successor& successor) {
      if (passes_failures(successor.kind()))
        dependants.emplace_back(successor.op(), successor.kind());
      return successor.kind() == EdgeKind::kStatusOnly;
    });
    op.fate_.store(Op::Fate::kPoisoned);
    op.state_.store(Op::State::kCancelled);
    op.body().on_skipped();
  }

  for (const TimePoint& point : signals) {
    if (point.signal->value() < point.value) point.signal->fail(op.error());
  }
  op.done_.notify();
  for (const auto& [dependant, kind] : dependants) {
    dependant->inherit_from(op);
    kind == EdgeKind::kStatusOnly ? dependant->release_hold() : skip_if_poisoned(*dependant);
  }
  op.end_time_point_waits();
  return true;
}

}  // namespace tideline::scheduler
