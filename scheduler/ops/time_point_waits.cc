#include "scheduler/ops/time_point_waits.h"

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
    return log.add(
        {code_of(error),
         str_format("a timeline failed before value {}: {}", point.value, describe(error)), error});
  }
}

}  // namespace

void TimePointWait::open(const std::exception_ptr& error) {
  if (opened_.exchange(true)) return;
  const Trampoline scope;
  std::unique_lock lock(owner_.mutex_);
  const std::shared_ptr<TimePointWait> self = std::move(*position_);
  owner_.time_point_waits_.erase(position_);
  const HostSignal::Subscription subscription = subscription_;
  lock.unlock();

  const TimePoint point = std::move(point_);
  // After a cancellation the value may never come, and the signal would keep this gate for good.
  if (subscription.serial != 0 && op_.is_poisoned())
    static_cast<HostSignal&>(*point.signal).unsubscribe(subscription);
  Scheduler& scheduler = op_.scheduler();
  if (error) op_.inherit(first_cause(error, point, scheduler.failures()));
  if (op_.trace_id() != 0) scheduler.tracer().on_gate_opened(op_.trace_id());
  op_.release_hold();
  scheduler.quiescence().add_time_point_waits(-1);
}

void TimePointWaits::close(Op& op, const TimePoint& point) {
  const auto wait = std::make_shared<TimePointWait>(*this, op, point);
  op.scheduler().quiescence().add_time_point_waits(1);
  {
    const std::lock_guard lock(mutex_);
    wait->position_ = time_point_waits_.insert(time_point_waits_.end(), wait);
  }
  op.add_time_point_wait(wait);
  try {
    const auto open = [wait](const std::exception_ptr& error) { wait->open(error); };
    auto* const host_signal = dynamic_cast<HostSignal*>(point.signal.get());
    if (host_signal == nullptr) return point.signal->when_reached(point.value, open);
    const HostSignal::Subscription subscription = host_signal->subscribe(point.value, open);
    const std::lock_guard lock(mutex_);
    wait->subscription_ = subscription;
  } catch (...) {
    wait->open(std::current_exception());
  }
}

OpRef TimePointWaits::oldest() const {
  const std::lock_guard lock(mutex_);
  return time_point_waits_.empty() ? OpRef() : OpRef(time_point_waits_.front()->op_);
}

std::vector<std::pair<OpRef, TimePoint>> TimePointWaits::closed() const {
  std::vector<std::pair<OpRef, TimePoint>> result;
  const std::lock_guard lock(mutex_);
  result.reserve(time_point_waits_.size());
  for (const std::shared_ptr<TimePointWait>& wait : time_point_waits_)
    result.emplace_back(OpRef(wait->op_), wait->point_);
  return result;
}

}  // namespace tideline::scheduler
