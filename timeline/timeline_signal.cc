#include <tideline/timeline_signal.h>

#include "base/errors.h"
#include "base/process.h"
#include "base/threading/waiting.h"

namespace tideline {

TimelineSignal::~TimelineSignal() = default;

void TimelineSignal::fail(std::exception_ptr error) {
  if (!error) throw_invalid("a signal cannot be failed with a null exception");
  do_fail(std::move(error));
}

bool TimelineSignal::wait_until(std::uint64_t value, Deadline deadline) const {
  if (spin_for_result([&] { return do_value() >= value; }, deadline)) return true;
  check_process();
  // A user's signal sleeps in a way of its own, so a task's worker pool is told here.
  const SleepScope scope;
  return do_wait(value, deadline);
}

TimePoint TimelineSignal::at(std::uint64_t value) {
  std::shared_ptr<TimelineSignal> self = weak_from_this().lock();
  if (!self) throw_invalid("a time point needs a signal that a std::shared_ptr owns");
  return {std::move(self), value};
}

}  // namespace tideline
