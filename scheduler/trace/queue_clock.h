#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <tideline/trace.h>

namespace tideline::trace {

/// Translates the times of one queue's work from its device's clock to the host's clock.
///
/// A device reports only the lengths of work and the gaps between. No work starts before it was
/// enqueued, or before the end of what it waits for, and work on an idle queue starts just after
/// that. So each piece of work is placed as early as its own bounds allow, and as the bounds of all
/// other work allow through the gaps. A bound weakens with distance, because the clocks drift.
class QueueClock {
 public:
  using Time = Trace::Time;

  struct Work {
    Time earliest;
    Time latest_end;
    Time gap;  ///< The time since the end of the previous work; negative if unknown.
    Time length;
  };

  /// Adds the next work in the queue's order, and returns its index.
  std::size_t add(const Work& work) {
    work_.push_back(work);
    return work_.size() - 1;
  }

  /// Applies each bound to the earlier work too. Call it after the last `add`.
  void propagate_bounds() {
    for (std::size_t index = work_.size(); index-- > 1;) {
      const Work& later = work_[index];
      Work& work = work_[index - 1];
      if (later.gap < Time{}) continue;
      const Time distance = work.length + later.gap;
      work.earliest = std::max(work.earliest, later.earliest - distance - distance / kDrift);
    }
  }

  /// Returns the start and the end of a piece of work, given the end of what it waits for. Call it
  /// for each index in order, after `propagate_bounds`.
  std::pair<Time, Time> place(std::size_t index, Time waits_until) {
    const Work& work = work_[index];
    const Time gap = std::max(work.gap, Time{});
    const Time earliest = std::max(work.earliest, last_end_ + gap - gap / kDrift);
    const Time start =
        std::max({std::min(earliest, work.latest_end - work.length), waits_until, last_end_});
    last_end_ = std::max(start, std::min(start + work.length, work.latest_end));
    return {start, last_end_};
  }

 private:
  static constexpr int kDrift = 10'000;  // The clocks agree within one part in this many.

  std::vector<Work> work_;
  Time last_end_ = {};
};

}  // namespace tideline::trace
