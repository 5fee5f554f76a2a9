#include "scheduler/ops/gates.h"

#include <utility>

#include "base/errors.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {
namespace {

/// The first cause behind a failed timeline: that of the task that failed it, or else a new one.
FailureRef first_cause(const std::exception_ptr& error, const TimePoint& point, FailureLog& log) {
  try {
    std::rethrow_exception(error);
  } catch (const TaskError& task_error) {
    return task_error.failure();
  } catch (...) {
    return log.add({code_of(error),
                    concat("a timeline failed before value {}: {}", point.value, describe(error)),
                    error});
  }
}

}  // namespace

void Gate::open(const std::exception_ptr& error) {
  if (opened_.exchange(true)) return;
  const Trampoline scope;
  std::unique_lock lock(owner_.mutex_);
  const std::shared_ptr<Gate> self = std::move(*position_);
  owner_.gates_.erase(position_);
  const HostSignal::Subscription subscription = subscription_;
  lock.unlock();

  const TimePoint point = std::move(point_);
  // After a cancellation the value may never come, and the signal would keep this gate for good.
  if (subscription.serial != 0 && op_.is_doomed())
    static_cast<HostSignal&>(*point.signal).unsubscribe(subscription);
  Scheduler& scheduler = op_.scheduler();
  if (error) op_.inherit(first_cause(error, point, scheduler.failures()));
  if (op_.trace_id() != 0) scheduler.tracer().on_gate_opened(op_.trace_id());
  op_.unblock();
  scheduler.activity().add_gates(-1);
}

void Gates::close(Op& op, const TimePoint& point) {
  const auto gate = std::make_shared<Gate>(*this, op, point);
  op.scheduler().activity().add_gates(1);
  {
    const std::lock_guard lock(mutex_);
    gate->position_ = gates_.insert(gates_.end(), gate);
  }
  op.add_gate(gate);
  try {
    const auto open = [gate](const std::exception_ptr& error) { gate->open(error); };
    auto* const host_signal = dynamic_cast<HostSignal*>(point.signal.get());
    if (host_signal == nullptr) return point.signal->when_reached(point.value, open);
    const HostSignal::Subscription subscription = host_signal->subscribe(point.value, open);
    const std::lock_guard lock(mutex_);
    gate->subscription_ = subscription;
  } catch (...) {
    gate->open(std::current_exception());
  }
}

OpRef Gates::oldest() const {
  const std::lock_guard lock(mutex_);
  return gates_.empty() ? OpRef() : OpRef(gates_.front()->op_);
}

std::vector<std::pair<OpRef, TimePoint>> Gates::closed() const {
  std::vector<std::pair<OpRef, TimePoint>> result;
  const std::lock_guard lock(mutex_);
  result.reserve(gates_.size());
  for (const std::shared_ptr<Gate>& gate : gates_)
    result.emplace_back(OpRef(gate->op_), gate->point_);
  return result;
}

}  // namespace tideline::scheduler
