#pragma once

#include <atomic>
#include <optional>

#include "scheduler/coherence/buffer_context.h"
#include "scheduler/diagnostics/watchdog.h"

namespace tideline::scheduler {

/// The watchdog's chores for a whole runtime. It warns of failures that nobody waits for, and gives
/// back the memory that a burst of tasks has left behind. Thread-safe.
class Housekeeper final : public Watched {
 public:
  explicit Housekeeper(BufferContext& buffers) : buffers_(buffers) {}

  /// Buffers keep ops that have ended until their bytes are next used. This asks to free those ops
  /// once few tasks have been pending for a while.
  void request_trim() { wants_trim_.store(true); }

  bool look(Deadline now) override;
  void expose() override {}

 private:
  bool trim_when_calm(Deadline now);

  BufferContext& buffers_;
  std::atomic<bool> wants_trim_{false};
  std::optional<Deadline> calm_since_;  // Only the watchdog's thread uses it.
};

}  // namespace tideline::scheduler
