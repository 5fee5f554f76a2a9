#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include <tideline/timeline_signal.h>

#include "timeline/pending_values.h"

namespace tideline {

/// A device's counter and its signal. Values are taken in order and end in any order; the signal
/// stands at the highest value with nothing outstanding up to it. Thread-safe.
class DeviceTimeline {
 public:
  /// Continues from the value of the user's `signal`, or from 0 on a signal of its own if that is
  /// null.
  explicit DeviceTimeline(std::shared_ptr<TimelineSignal> signal);
  /// Fails the signal, so that nobody waits for a value that will never be taken.
  ~DeviceTimeline();

  TimelineSignal& signal() const { return *signal_; }
  std::uint64_t last_taken() const { return pending_->last_taken(); }

  /// Gives `pending` the next value. It must stay where it is until `end`.
  std::uint64_t take(PendingValue& pending) { return pending_->take(pending); }
  void end(PendingValue& pending);

  /// Calls `visit` for each ticket given to `take` that has not ended. None ends meanwhile.
  void for_each_outstanding(const std::function<void(PendingValue&)>& visit) {
    pending_->for_each(visit);
  }

  /// Values that users take and end themselves.
  std::uint64_t take_for_user();
  void end_user_values(std::uint64_t up_to);

 private:
  class OwnSignal;

  void publish();

  const std::shared_ptr<PendingValues>
      pending_;  // Shared with its own signal, which may outlive it.
  const std::shared_ptr<OwnSignal> own_signal_;  // Null if `signal_` is the user's.
  const std::shared_ptr<TimelineSignal> signal_;
  std::recursive_mutex publishing_;

  std::mutex user_mutex_;  // Taken before the locks of `pending_`.
  std::deque<PendingValue> user_values_;
};

}  // namespace tideline
