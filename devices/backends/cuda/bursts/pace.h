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
  /// The time in the driver is no part of the gap.
  void end_driver_call(Deadline now) { last_ = now; }
  void note_wait() { credit_ = 0; }
  /// Whether the burst has lasted so long that it will likely outlast the waking of a thread.
  bool is_long() const { return credit_ >= 2 * kLeastBurst; }

 private:
  Deadline last_ = {};
  int credit_ = 0;
};

}  // namespace tideline::cuda::bursts
