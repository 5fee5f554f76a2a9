#pragma once

#include <cstddef>
#include <memory>

#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/context/event.h"
#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/backends/level_zero/queue.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// A script in a regular command list, for one run at a time.
///
/// Only a command queue can execute such a list on every driver, so a run takes a detour from its
/// immediate list: that signals `start_`, the list runs on the companion and signals `end_`, and
/// the immediate list waits for that and signals `resumed_`.
class ClosedList {
 public:
  ClosedList(std::shared_ptr<Context> context, const Hardware& hardware, const QueueGroup& group);
  /// The queue of its last run has gone past that run.
  ~ClosedList();

  /// Whether the device is done with the list and its events. The other members need that.
  bool is_idle();

  /// Returns false for a script with a native command, which needs an immediate list.
  bool record(const backend::CommandGraph& command_graph);

  /// `queue` is not batched.
  void run(Queue& queue);

  std::size_t commands() const { return commands_; }

 private:
  class Writer;

  void reset_for(const std::shared_ptr<CommandQueue>& replay_queue);

  const std::shared_ptr<Context> context_;
  const QueueGroup group_;
  Event start_;
  Event end_;
  Event resumed_;
  FillPatterns patterns_;
  OwnedList list_;
  std::size_t commands_ = 0;
  std::shared_ptr<CommandQueue> replay_queue_;  // The fence's.
  OwnedFence fence_;
  /// A run that failed half way leaves the events in use for good.
  enum class State { kIdle, kRunning, kBroken } state_ = State::kIdle;
};

}  // namespace tideline::level_zero
