#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "scheduler/policies/problem.h"

namespace tideline::policies {

/// The idle times of one group's processors: after each processor's last task, and in earlier gaps.
class Timetable {
 public:
  /// A place for a task. It is valid until the next `book`.
  struct Slot {
    double start = 0;
    ProcessorId processor = 0;
    std::optional<std::uint32_t> gap = std::nullopt;
  };

  /// Remembers at least the latest `gaps` gaps, and at most twice as many.
  Timetable(ProcessorId first, std::uint32_t processors, std::size_t gaps);

  /// The earliest slot from `ready` on. A tie goes to the end of `preferred`, else to a gap, else
  /// to the processor's end that leaves the shortest gap.
  Slot find(double ready, double duration, std::optional<ProcessorId> preferred = std::nullopt);

  void book(const Slot& slot, double end);

  /// The end of the processor's last task.
  double free_from(ProcessorId processor) const { return free_from_[processor - first_]; }

  /// How many gaps `find` has examined.
  std::uint64_t steps() const { return steps_; }

 private:
  struct Tail {
    double from;
    ProcessorId processor;

    /// Among equal times the lowest processor sorts last, which is where `upper_bound` finds it.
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
  std::vector<Tail> tails_;        // `free_from_`, sorted by time.
  std::vector<Gap> gaps_;          // Sorted by their ends.
  std::uint64_t steps_ = 0;
};

}  // namespace tideline::policies
