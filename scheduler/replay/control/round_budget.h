#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "scheduler/planning/layout.h"

namespace tideline::scheduler {

/// When a repetition stops: after `most` rounds, or once its flag is set.
struct Repetition {
  std::size_t most = 1;
  /// Bytes that the plan writes. The loop stops after a round that leaves any of them nonzero.
  std::optional<planning::Access> flag = {};
  /// The parameter that gets the number of each round, or `kNone`.
  std::uint32_t round_param = planning::kNone;
};

/// Counts the rounds that a repetition has left. The loop takes one for each run that it submits.
/// If the plan is a single piece, the piece takes more, which its device runs without the host.
/// Thread-safe.
class RoundBudget {
 public:
  explicit RoundBudget(const Repetition& repetition)
      : repetition_(repetition), left_(repetition.most) {}

  const std::optional<planning::Access>& flag() const { return repetition_.flag; }
  std::uint32_t round_param() const { return repetition_.round_param; }
  std::size_t taken() const { return repetition_.most - left_.load(); }

  /// Takes up to `most` rounds, and returns how many it took.
  std::size_t take(std::size_t most) {
    if (is_closed_.load()) return 0;
    std::size_t left = left_.load();
    while (!left_.compare_exchange_weak(left, left - std::min(left, most))) {
    }
    return std::min(left, most);
  }

  /// Returns unused rounds. Call it before the run ends, which is when the loop checks the budget.
  void give_back(std::size_t rounds) { left_ += rounds; }

  /// No later call of `take` gets a round. Returns false, and does nothing, if none is left.
  bool close() { return left_.load() != 0 && !is_closed_.exchange(true); }

  /// A host copy of the flag, which a single piece enqueues behind its rounds. That saves a
  /// transfer that could start only after the piece has ended. A loop with a flag has one run at a
  /// time, so the copy needs no lock.
  struct FlagCopy {
    /// See `backend::Rounds::rounds_run`.
    std::uint32_t* rounds_run() const { return reinterpret_cast<std::uint32_t*>(memory.get()); }
    std::byte* flag() const { return memory.get() + kFlagOffset; }

    static constexpr std::size_t kFlagOffset = 16;
    std::shared_ptr<std::byte> memory;  ///< On the host.
    std::size_t sent_bytes = 0;         ///< 0 unless the last run enqueued the copy.
    std::size_t rounds = 0;             ///< How many that run enqueued.
  };
  FlagCopy& flag_copy() { return flag_copy_; }

 private:
  const Repetition repetition_;
  std::atomic<std::size_t> left_;
  std::atomic<bool> is_closed_{false};
  FlagCopy flag_copy_;
};

}  // namespace tideline::scheduler
