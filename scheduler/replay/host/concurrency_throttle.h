#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include <tideline/deadline.h>

namespace tideline::scheduler {

/// Decides whether one worker speeds up a piece. If nodes take less time than moving a cache line
/// between cores, fewer workers are faster. So a worker with short nodes rests briefly, and keeps
/// resting as long as the piece runs as fast without it. Not thread-safe.
class ConcurrencyThrottle {
 public:
  /// For a worker that never rests.
  ConcurrencyThrottle() = default;
  /// In all members, `left` is the number of unclaimed nodes.
  ConcurrencyThrottle(std::size_t left, Deadline now) : period_(kShortestPeriod) {
    resume(left, now);
  }

  bool rests() const { return rests_; }

  /// Counts one of the worker's nodes, and returns whether `review` is due.
  bool count_node() { return --countdown_ == 0; }

  /// Decides whether the worker should start or continue resting.
  void review(std::size_t left, Deadline now);

  void resume(std::size_t left, Deadline now);

 private:
  static constexpr std::int64_t kShortestPeriod = 256;

  std::int64_t period_ = 0;  // How many nodes the worker runs between reviews; 0 if there are none.
  std::int64_t countdown_ = 0;
  std::int64_t counted_ = 0;  // How many nodes it will have run since `since_`, at the next review.
  bool rests_ = false;
  int naps_ = 0;
  double rate_together_ = 0;
  std::size_t left_ = 0;
  Deadline since_;
};

}  // namespace tideline::scheduler
