#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include <tideline/deadline.h>

namespace tideline::scheduler {

/// Finds out whether a worker is of any use to a piece. Where nodes take less time than a cache
/// line takes to change cores, fewer workers are faster. So a worker with short nodes rests for a
/// moment, and stays away as long as the piece goes as fast without it. Not thread-safe.
class ConcurrencyThrottle {
 public:
  /// For a worker that never rests.
  ConcurrencyThrottle() = default;
  /// `left` is how many nodes are not claimed, here and below.
  ConcurrencyThrottle(std::size_t left, Deadline now) : stint_(kShortestStint) {
    resume(left, now);
  }

  bool rests() const { return rests_; }

  /// Counts one of the worker's nodes, and returns whether `review` is due.
  bool count_node() { return --countdown_ == 0; }

  /// Decides whether to rest, or whether to go on resting.
  void review(std::size_t left, Deadline now);

  void resume(std::size_t left, Deadline now);

 private:
  static constexpr std::int64_t kShortestStint = 256;

  std::int64_t stint_ = 0;  // How many nodes the worker runs between reviews; 0 if there are none.
  std::int64_t countdown_ = 0;
  bool rests_ = false;
  int naps_ = 0;
  double rate_together_ = 0;
  std::size_t left_ = 0;
  Deadline since_;
};

}  // namespace tideline::scheduler
