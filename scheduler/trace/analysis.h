#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <tideline/trace.h>

namespace tideline::trace {

/// What made a run take as long as it did.
struct Analysis {
  using Time = Trace::Time;

  struct Device {
    std::string label;
    std::vector<std::size_t> tracks = {};
    std::size_t tasks = 0;
    std::size_t transfers = 0;
    std::size_t bytes = 0;  ///< The size of those transfers.
    Time working = {};      ///< The time in which any of its tracks ran a task.
  };

  /// From the first submission to the last end.
  Time start = {};
  Time end = {};

  /// The spans of the critical path, in order. The search starts at the span that ends last, and
  /// goes back to the predecessor that ended last. If the program or a signal delayed a span for
  /// longer than its predecessors did, the search goes back to whichever span ended last before
  /// then.
  std::vector<std::size_t> path = {};

  /// Where the time went along the critical path. The five parts add up to `end - start`.
  Time work = {};
  Time transfers = {};
  Time waiting_for_program = {};  ///< The next span was not submitted yet, or a signal held it.
  Time waiting_for_track = {};    ///< The next span's thread or queue ran other spans.
  Time scheduling = {};           ///< All other time between spans.

  std::vector<Device> devices = {};
};

/// The trace must have passed `check`.
Analysis analyse(const Trace& trace);

}  // namespace tideline::trace
