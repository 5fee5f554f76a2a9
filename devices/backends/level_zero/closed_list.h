#pragma once

#include <cstddef>
#include <memory>

#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/context/event.h"
#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/backends/level_zero/queue.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// A command graph in a regular command list, for one run at a time.
///
/// Only a command queue can execute such a list on every driver, so the immediate list hands each
/// run off. The immediate list signals `start_`. The regular list then runs on the queue's
/// `replay_queue` and signals `end_`. The immediate list waits for `end_`, and signals `resumed_`.
class ClosedList {
 public:
  ClosedList(std::shared_ptr<Context> context, const Hardware& hardware, const QueueGroup& group);
  /// The queue of the last run must have passed that run.
  ~ClosedList();

  /// Whether the device is done with the list and its events. `record` and `run` require that.
  bool is_idle();

  /// Returns false for a graph with a native command, which needs an immediate list.
  bool record(const backend::CommandGraph& graph);

  /// `queue` must not be batched.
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
  std::shared_ptr<CommandQueue> replay_queue_;  // The queue that `fence_` belongs to.
  OwnedFence fence_;
  /// `kBroken`: a run failed half way, and its events can never be reused.
  enum class State { kIdle, kRunning, kBroken } state_ = State::kIdle;
};

}  // namespace tideline::level_zero
