#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>

#include "scheduler/planning/layout.h"

namespace tideline::scheduler {

/// When a repetition stops: after `most` rounds, or once its flag is set.
struct Repetition {
  std::size_t most = 1;
  /// Bytes that the plan writes. The loop stops after a round that leaves any of them nonzero.
  std::optional<planning::Access> flag = {};
};

/// Counts the rounds that a repetition has left. The loop takes one for each run that it submits.
/// If the plan is a single piece, the piece takes more, which its device runs without the host.
/// Thread-safe.
class RoundBudget {
 public:
  explicit RoundBudget(const Repetition& repetition)
      : repetition_(repetition), left_(repetition.most) {}

  const std::optional<planning::Access>& flag() const { return repetition_.flag; }
  std::size_t taken() const { return repetition_.most - left_.load(); }

  /// Takes up to `most` rounds, and returns how many it took.
  std::size_t take(std::size_t most) {
    std::size_t left = left_.load();
    while (!left_.compare_exchange_weak(left, left - std::min(left, most))) {
    }
    return std::min(left, most);
  }

  /// Returns unused rounds. Call it before the run ends, which is when the loop checks the budget.
  void give_back(std::size_t rounds) { left_ += rounds; }

  /// A host copy of the flag, which a single piece enqueues behind its rounds. That saves a
  /// transfer that could start only after the piece has ended. A loop with a flag has one run at a
  /// time, so the copy needs no lock.
  struct FlagCopy {
    std::shared_ptr<std::byte> memory;  ///< On the host.
    std::size_t sent_bytes = 0;         ///< 0 unless the last run enqueued the copy.
  };
  FlagCopy& flag_copy() { return flag_copy_; }

 private:
  const Repetition repetition_;
  std::atomic<std::size_t> left_;
  FlagCopy flag_copy_;
};

}  // namespace tideline::scheduler
