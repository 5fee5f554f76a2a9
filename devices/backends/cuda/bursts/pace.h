#pragma once

#include <chrono>

#include <tideline/deadline.h>

namespace tideline::cuda::bursts {

/// Tells whether a thread's commands come in a *burst*: many in a row, each soon after the last,
/// with no wait for the GPU among them.
class Pace {
 public:
  /// A longer pause between two commands is more than the scheduler takes.
  static constexpr std::chrono::microseconds kMostGap{25};
  /// More commands than a launch and a download of its result take.
  static constexpr int kLeastBurst = 12;

  constexpr Pace() noexcept = default;

  /// Counts a command that begins at `now`, and returns whether it is part of a burst.
  bool begin_command(Deadline now);
  /// Reading the clock costs a twentieth of a submission, so a steady burst is timed only every few
  /// commands. If this returns true, it has counted a command of such a burst.
  bool skip_command() { return will_skip() && ++skipped_ != 0; }
  bool will_skip() const { return credit_ == kMostCredit && skipped_ < kMostSkipped; }
  /// The time in the driver is no part of the gap.
  void end_driver_call(Deadline now) { last_ = now; }
  void note_wait() { credit_ = 0; }
  /// Whether the burst has lasted so long that it will likely outlast the waking of a thread.
  bool is_long() const { return credit_ >= 2 * kLeastBurst; }

 private:
  static constexpr int kMostCredit = 4 * kLeastBurst;
  static constexpr int kMostSkipped = 3;

  Deadline last_ = {};
  int skipped_ = 0;
  int credit_ = 0;
};

}  // namespace tideline::cuda::bursts
