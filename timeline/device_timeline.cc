#include "timeline/device_timeline.h"

#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/job.h"
#include "timeline/host_signal.h"

namespace tideline {

/// A host signal that computes its value from the pending values when it is read or awaited. So
/// work that nobody awaits ends without touching the signal.
class DeviceTimeline::OwnSignal final : public HostSignal {
 public:
  explicit OwnSignal(std::shared_ptr<PendingValues> pending_values)
      : HostSignal(0), pending_(std::move(pending_values)) {}

  using HostSignal::least_awaited;

 private:
  std::uint64_t unpublished_value() const override { return pending_->reached(); }

  void do_signal(std::uint64_t value) override {
    if (value == do_value()) return;
    throw_invalid(
        "a device's timeline rises as its work ends; take a value with next_timeline() and end "
        "it with signal_completion()");
  }

  const std::shared_ptr<PendingValues> pending_;
};

DeviceTimeline::DeviceTimeline(std::shared_ptr<TimelineSignal> signal)
    : pending_(std::make_shared<PendingValues>(signal ? signal->value() : 0)),
      own_signal_(signal ? nullptr : std::make_shared<OwnSignal>(pending_)),
      signal_(signal ? std::move(signal) : own_signal_) {}

DeviceTimeline::~DeviceTimeline() {
  if (own_signal_ == nullptr) return;
  signal_->fail(Error(ErrorCode::kCancelled, "the device was closed before it reached this value"));
}

void DeviceTimeline::end(PendingValue& pending) {
  const std::uint64_t bound = pending_->end(pending);
  // A waiter sets `least_awaited` and then locks each shard. So either the waiter sees that this
  // value has ended, or this thread sees the waiter.
  if (bound > (own_signal_ != nullptr ? own_signal_->least_awaited() : 0)) publish();
}

std::uint64_t DeviceTimeline::take_for_user() {
  const std::lock_guard lock(user_mutex_);
  return pending_->take_for_user(user_values_.emplace_back());
}

void DeviceTimeline::end_user_values(std::uint64_t up_to) {
  std::unique_lock lock(user_mutex_);
  if (up_to > last_taken()) {
    throw_invalid("cannot complete timeline value {}: the last one taken is {}", up_to,
                  last_taken());
  }
  while (!user_values_.empty() && user_values_.front().value() <= up_to) {
    pending_->end(user_values_.front());
    user_values_.pop_front();
  }
  lock.unlock();
  publish();
}

void DeviceTimeline::publish() {
  const std::uint64_t value = pending_->reached();
  if (own_signal_ != nullptr) {
    own_signal_->raise_to(value);
    return;
  }
  // The lock orders the publishers, because a user's signal rejects a lower value. It is recursive
  // because the signal's callbacks may end more work.
  const Trampoline scope;
  const std::lock_guard lock(publishing_);
  try {
    if (value > signal_->value()) signal_->signal(value);
  } catch (...) {
    log(LogLevel::kError, "a device's own signal refused value {}: {}", value,
        describe(std::current_exception()));
  }
}

}  // namespace tideline
