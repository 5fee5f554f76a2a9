#pragma once

#include <atomic>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/timeline_signal.h>

#include "timeline/host_signal.h"

namespace tideline::scheduler {

class Op;
class OpRef;
class TimePointWaits;

/// Holds an op on the host until a timeline reaches a value. The signal's callback may keep this
/// object beyond its runtime, so after `end` it uses none of its references.
class TimePointWait {
 public:
  TimePointWait(TimePointWaits& owner, Op& op, TimePoint point)
      : owner_(owner), op_(op), point_(std::move(point)) {}

  /// Releases the op, which is skipped if `error` is not null. Only the first call counts.
  /// That call returns the time point, and later ones return one with no signal. Thread-safe.
  TimePoint end(const std::exception_ptr& error);

 private:
  friend class TimePointWaits;
  TimePointWaits& owner_;
  Op& op_;
  TimePoint point_;
  std::list<std::shared_ptr<TimePointWait>>::iterator position_;
  HostSignal::Subscription subscription_;  // It changes under the lock of `owner_`.
  std::atomic<bool> has_ended_{false};
};

/// The time points that a runtime's ops are waiting for. Thread-safe.
class TimePointWaits {
 public:
  /// Holds `op`, which is being built, until `point`.
  void add(Op& op, const TimePoint& point);

  /// Oldest first.
  std::vector<std::pair<OpRef, TimePoint>> pending() const;
  /// The op with the oldest wait, or null.
  OpRef oldest() const;

 private:
  friend class TimePointWait;
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<TimePointWait>> waits_;
};

}  // namespace tideline::scheduler
