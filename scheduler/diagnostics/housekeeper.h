#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <optional>

#include "scheduler/diagnostics/watchdog.h"

namespace tideline::scheduler {

class Scheduler;
class BufferState;

/// The watchdog's chores for a whole scheduler. It warns of failures that nobody waits for, and
/// gives back the memory that a burst of tasks has left behind. Thread-safe.
class Housekeeper final : public Watched {
 public:
  using Registration = std::list<BufferState*>::iterator;

  explicit Housekeeper(Scheduler& scheduler) : scheduler_(scheduler) {}

  /// Buffers keep ops that have ended, until their bytes are next used or this clears them out.
  Registration add(BufferState& buffer);
  void remove(Registration registration);

  /// Asks for that once few tasks have been pending for a while.
  void request_trim() { wants_trim_.store(true); }

  bool look(Deadline now) override;
  void expose() override {}

 private:
  bool trim_when_calm(Deadline now);

  Scheduler& scheduler_;
  std::atomic<bool> wants_trim_{false};
  std::optional<Deadline> calm_since_;  // Only the watchdog's thread uses it.
  std::mutex mutex_;                    // Taken before any lock of a buffer.
  std::list<BufferState*> buffers_;
};

}  // namespace tideline::scheduler
