#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "devices/backends/level_zero/closed_list.h"
#include "devices/backends/level_zero/immediate_queue.h"

namespace tideline::level_zero {

/// A command graph in closed lists, for one run at a time.
///
/// Only a command queue can execute such lists on every driver, so the immediate list hands each
/// run off. The immediate list signals `start_`. The closed lists then run, each on the queue's
/// `replay_queue` for its device. The immediate list waits for their ends, and signals `resumed_`.
class ClosedGraph {
 public:
  /// What the lists were written from.
  struct Version {
    /// How often a task's commands had changed. Until they do, the lists are not mutable ones,
    /// which take longer to record.
    std::uint64_t changes;
    std::uint64_t allocations_removed;  ///< See `AllocationMap::removed`.

    friend bool operator==(const Version&, const Version&) = default;
  };

  /// `layout` must outlive this object.
  ClosedGraph(std::shared_ptr<Context> context, const ListLayout& layout);
  /// The queue of the last run must have passed that run.
  ~ClosedGraph();

  /// Whether the devices are done with the lists and their events. `write` and `run` require that.
  bool is_idle();

  bool has(const Version& version) const { return version_ == version; }
  /// Brings the lists up to date with `commands`, which are of `version`.
  void write(const GraphCommands& commands, const Version& version);

  void run(ImmediateQueue& queue);

  std::size_t commands() const;

 private:
  const std::shared_ptr<Context> context_;
  Event start_;
  Event resumed_;
  std::deque<Event> events_;
  std::vector<ze_event_handle_t> final_events_;
  std::deque<ClosedList> lists_;
  std::optional<Version> version_;
  /// `kBroken`: a run failed half way, and its events can never be reused.
  enum class State { kIdle, kRunning, kBroken } state_ = State::kIdle;
};

}  // namespace tideline::level_zero
