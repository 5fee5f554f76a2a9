#pragma once

#include <atomic>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/timeline_signal.h>

#include "scheduler/ops/op.h"
#include "timeline/host_signal.h"

namespace tideline::scheduler {

class TimePointWaits;

/// Holds an op back until a time point. The signal's callback may keep it beyond its scheduler, so
/// once it is open it refers to nothing.
class TimePointWait {
 public:
  TimePointWait(TimePointWaits& owner, Op& op, TimePoint point)
      : owner_(owner), op_(op), point_(std::move(point)) {}

  /// Lets the op go; it is skipped if `error` is not null. Only the first call counts. Thread-safe.
  void open(const std::exception_ptr& error);

 private:
  friend class TimePointWaits;
  TimePointWaits& owner_;
  Op& op_;
  TimePoint point_;
  std::list<std::shared_ptr<TimePointWait>>::iterator position_;
  HostSignal::Subscription subscription_;  // It changes under the lock of `owner_`.
  std::atomic<bool> opened_{false};
};

/// A scheduler's closed gates. Thread-safe.
class TimePointWaits {
 public:
  /// Holds back `op`, which is being built, until `point`.
  void close(Op& op, const TimePoint& point);

  /// Oldest first.
  std::vector<std::pair<OpRef, TimePoint>> closed() const;
  /// The op behind the oldest, if there is one.
  OpRef oldest() const;

 private:
  friend class TimePointWait;
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<TimePointWait>> time_point_waits_;
};

}  // namespace tideline::scheduler
