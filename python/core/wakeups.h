#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/timeline_signal.h>

namespace tideline::python {

/// Tells an event loop which time points were reached or have failed. The threads that signal them
/// need no GIL, and no thread waits. Thread-safe.
class Wakeups {
 public:
  Wakeups();

  /// It is readable while `take` has something to give.
  int file() const { return state_->file; }

  void watch(const TimePoint& point, std::uint64_t token) const;

  /// The tokens of the points that were decided since the last call.
  std::vector<std::uint64_t> take() const;

 private:
  struct State {
    ~State();

    int file = -1;
    std::mutex mutex;
    std::vector<std::uint64_t> tokens;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace tideline::python
