#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "scheduler/policies/problem.h"

namespace tideline::policies {

/// When the processors of one group are idle: from the end of their last tasks, and in gaps before.
class Timetable {
 public:
  /// A place for a task. It holds until the next `book`.
  struct Slot {
    double start = 0;
    ProcessorId processor = 0;
    std::optional<std::uint32_t> gap = std::nullopt;
  };

  /// It remembers the latest `gaps` gaps at least, and twice as many at most.
  Timetable(ProcessorId first, std::uint32_t processors, std::size_t gaps);

  /// The earliest slot from `ready` on. Of equally early ones it takes the end of `preferred`, else
  /// a gap, else the end that leaves the shortest gap.
  Slot find(double ready, double duration, std::optional<ProcessorId> preferred = std::nullopt);

  void book(const Slot& slot, double end);

  /// The end of the processor's last task.
  double free_from(ProcessorId processor) const { return free_from_[processor - first_]; }

  /// How many gaps it has looked at.
  std::uint64_t steps() const { return steps_; }

 private:
  struct Tail {
    double from;
    ProcessorId processor;

    /// The lowest processor comes last among equals, where a search for a time ends up.
    bool operator<(const Tail& other) const {
      return from < other.from || (from == other.from && processor > other.processor);
    }
  };
  struct Gap {
    double from;
    double to;
    ProcessorId processor;
  };

  void add_gap(const Gap& gap);

  ProcessorId first_;
  std::size_t gaps_to_keep_;
  std::vector<double> free_from_;  // By processor.
  std::vector<Tail> tails_;        // The same, sorted.
  std::vector<Gap> gaps_;          // Sorted by their ends.
  std::uint64_t steps_ = 0;
};

}  // namespace tideline::policies
