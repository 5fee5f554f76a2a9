#include "scheduler/ops/time_point_waits.h"

#include <utility>

#include "base/errors.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {
namespace {

/// The first cause behind a failed timeline: the failure of the task that failed it, or else a new
/// one.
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

TimePoint TimePointWait::end(const std::exception_ptr& error) {
  if (has_ended_.exchange(true)) return {};
  const Trampoline scope;
  std::unique_lock lock(owner_.mutex_);
  const std::shared_ptr<TimePointWait> self = std::move(*position_);
  owner_.waits_.erase(position_);
  const HostSignal::Subscription subscription = subscription_;
  lock.unlock();

  TimePoint point = std::move(point_);
  // After a cancellation the value may never come, and the signal would keep this wait for good.
  if (subscription.serial != 0 && !op_.will_run())
    static_cast<HostSignal&>(*point.signal).unsubscribe(subscription);
  OpContext& context = op_.context();
  if (error) op_.inherit(first_cause(error, point, context.failures()));
  if (op_.trace_id() != 0) context.tracer().on_time_point_reached(op_.trace_id());
  op_.release_hold();
  context.quiescence().add_time_point_waits(-1);
  return point;
}

void TimePointWaits::add(Op& op, const TimePoint& point) {
  const auto wait = std::make_shared<TimePointWait>(*this, op, point);
  op.context().quiescence().add_time_point_waits(1);
  {
    const std::lock_guard lock(mutex_);
    wait->position_ = waits_.insert(waits_.end(), wait);
  }
  op.add_time_point_wait(wait);
  try {
    const auto end = [wait](const std::exception_ptr& error) { wait->end(error); };
    auto* const host_signal = dynamic_cast<HostSignal*>(point.signal.get());
    if (host_signal == nullptr) return point.signal->when_reached(point.value, end);
    const HostSignal::Subscription subscription = host_signal->subscribe(point.value, end);
    const std::lock_guard lock(mutex_);
    wait->subscription_ = subscription;
  } catch (...) {
    wait->end(std::current_exception());
  }
}

OpRef TimePointWaits::oldest() const {
  const std::lock_guard lock(mutex_);
  return waits_.empty() ? OpRef() : OpRef(waits_.front()->op_);
}

std::vector<std::pair<OpRef, TimePoint>> TimePointWaits::pending() const {
  std::vector<std::pair<OpRef, TimePoint>> result;
  const std::lock_guard lock(mutex_);
  result.reserve(waits_.size());
  for (const std::shared_ptr<TimePointWait>& wait : waits_)
    result.emplace_back(OpRef(wait->op_), wait->point_);
  return result;
}

}  // namespace tideline::scheduler
