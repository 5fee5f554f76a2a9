#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include <tideline/timeline_signal.h>

#include "timeline/pending_values.h"

namespace tideline {

/// A device's counter and its signal. Work takes values in order and ends them in any order. The
/// signal stands at the highest value up to which all work has ended. Thread-safe.
class DeviceTimeline {
 public:
  /// Continues from the value of the user's `signal`. If `signal` is null, starts a new signal at
  /// 0.
  explicit DeviceTimeline(std::shared_ptr<TimelineSignal> signal);
  /// Fails the signal, so that nobody waits for a value that will never be taken.
  ~DeviceTimeline();

  TimelineSignal& signal() const { return *signal_; }
  std::uint64_t last_taken() const { return pending_->last_taken(); }

  /// Gives `pending` the next value. The object must not move until `end`.
  std::uint64_t take(PendingValue& pending) { return pending_->take(pending); }
  void end(PendingValue& pending);

  /// Calls `visit` for each value from `take` that has not ended. No value ends during the call.
  void for_each_outstanding(const std::function<void(PendingValue&)>& visit) {
    pending_->for_each(visit);
  }

  /// For the values that users take and end themselves.
  std::uint64_t take_for_user();
  void end_user_values(std::uint64_t up_to);

 private:
  class OwnSignal;

  void publish();

  /// Shared with `own_signal_`, which may outlive this object.
  const std::shared_ptr<PendingValues> pending_;
  const std::shared_ptr<OwnSignal> own_signal_;  // Null if `signal_` is the user's.
  const std::shared_ptr<TimelineSignal> signal_;
  std::recursive_mutex publishing_;

  std::mutex user_mutex_;  // Taken before the locks of `pending_`.
  std::deque<PendingValue> user_values_;
};

}  // namespace tideline
