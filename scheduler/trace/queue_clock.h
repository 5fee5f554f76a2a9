#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <tideline/trace.h>

namespace tideline::trace {

/// Brings one queue's work from its device's clock onto the host's.
///
/// A device tells only lengths and gaps. No work starts before it was enqueued, or before the end
/// of what it waits for, and work on an idle queue starts just after that. So each piece of work
/// goes as early as those bounds allow: its own, and through the gaps those of all the others. A
/// bound weakens with distance, as the two clocks drift apart.
class QueueClock {
 public:
  using Time = Trace::Time;

  struct Work {
    Time earliest;
    Time latest_end;
    Time gap;  ///< From the end of the work before; negative if it is unknown.
    Time length;
  };

  /// In the queue's order. Returns its index.
  std::size_t add(const Work& work) {
    work_.push_back(work);
    return work_.size() - 1;
  }

  /// After the last `add`: lets each bound hold for the work before it too.
  void propagate_bounds() {
    for (std::size_t index = work_.size(); index-- > 1;) {
      const Work& later = work_[index];
      Work& work = work_[index - 1];
      if (later.gap < Time{}) continue;
      const Time distance = work.length + later.gap;
      work.earliest = std::max(work.earliest, later.earliest - distance - distance / kDrift);
    }
  }

  /// Then for each in order: its start and end, given the end of what it waits for.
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
