#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>

#include "scheduler/planning/layout.h"

namespace tideline::scheduler {

struct Repetition {
  std::size_t most = 1;
  /// Bytes that the plan writes. The loop stops after a round that leaves any of them set.
  std::optional<planning::Access> flag = {};
};

/// The rounds that a loop has left. The loop takes one for each run that it submits. If the plan is
/// one piece, that takes more for its device to run with no help from the host. Thread-safe.
class RoundBudget {
 public:
  explicit RoundBudget(const Repetition& repetition)
      : repetition_(repetition), left_(repetition.most) {}

  const std::optional<planning::Access>& flag() const { return repetition_.flag; }
  std::size_t taken() const { return repetition_.most - left_.load(); }

  /// Returns how many it got, which may be none.
  std::size_t take(std::size_t most) {
    std::size_t left = left_.load();
    while (!left_.compare_exchange_weak(left, left - std::min(left, most))) {
    }
    return std::min(left, most);
  }

  /// Only before the end of a run, where the loop looks again.
  void give_back(std::size_t rounds) { left_ += rounds; }

  /// Such a piece also sends the flag here behind its rounds, which saves a transfer that could
  /// start only after its end. A loop with a flag has one run at a time, so this needs no lock.
  struct FlagCopy {
    std::shared_ptr<std::byte> memory;  ///< On the host.
    std::size_t sent_bytes = 0;         ///< By the last run.
  };
  FlagCopy& flag_copy() { return flag_copy_; }

 private:
  const Repetition repetition_;
  std::atomic<std::size_t> left_;
  FlagCopy flag_copy_;
};

}  // namespace tideline::scheduler
