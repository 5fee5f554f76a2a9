#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <tideline/replay.h>

#include "devices/submission/encoder.h"

namespace tideline {

/// The tasks that a `Recording` replays, with their commands and the edges between
/// them.
class CommandGraph {
 public:
  virtual std::size_t size() const = 0;

  /// The tasks that `task` must follow. Each has a lower index.
  virtual std::span<const std::uint32_t> waits(std::size_t task) const = 0;

  /// The device that runs `task`, or null for the one that replays the graph. The latter's back end
  /// `can_replay_for` the former's.
  virtual DeviceCore* peer(std::size_t /*task*/) const { return nullptr; }

  /// Writes the commands of `task`, which run in order. A task may have no commands. A `native`
  /// function is called only so that its work can be captured. Copies and fills stay within memory
  /// that the device's kernels can reach.
  virtual void encode(std::size_t task, Encoder& encoder) const = 0;

 protected:
  ~CommandGraph() = default;
};

using backend::Rounds;

/// Replays one command graph many times, by the fastest method that its device has. Thread-safe.
///
/// A recording can replay on any compute queue of one device. Each replay must be ordered after the
/// previous replay, which may still be running. The recording must outlive its last replay.
class Recording {
 public:
  explicit Recording(const ReplayOptions& options = {}) : options_(options) {}

  /// Chooses the method and compiles what the method needs, which the first replay would do
  /// otherwise. The graph's addresses need not be real yet.
  void prepare(DeviceCore& device, const CommandGraph& graph);

  /// Call it before each `replay`, with an encoder of the same queue. It enqueues nothing. The
  /// graph must have the same size and edges each time. `changed` lists, in rising order, the tasks
  /// whose commands differ from the last call: in addresses, values, grids or sizes, including
  /// commands that become empty or stop being empty. In the first call, and after a call that
  /// threw, all tasks count as changed.
  ///
  /// Returns whether the replay would stall the driver, unless `instantiate` is called first.
  bool update(Encoder& encoder, const CommandGraph& graph, std::span<const std::uint32_t> changed);

  /// Does the part of a replay that stalls the driver. It may wait for the running kernels, and
  /// holds the driver's `DriverStallGuard` exclusively meanwhile.
  void instantiate();

  /// Enqueues the whole graph as one piece of work. Returns how many of `rounds` it has enqueued,
  /// which is at least one. If a flag may stop the rounds, the device's statistics count only the
  /// first round.
  std::size_t replay(Encoder& encoder, const CommandGraph& graph, const Rounds& rounds = {});

  /// The method that was chosen so far, as in "a CUDA Graph".
  std::string method() const;

 private:
  class BackendView;

  backend::Recording* recorded_on(DeviceCore& device, const CommandGraph& graph);
  static void encode_for_peer(Encoder& encoder, const CommandGraph& graph, std::size_t task);

  const ReplayOptions options_;
  mutable std::mutex mutex_;
  std::unique_ptr<backend::Recording> recorded_;
  std::vector<std::size_t> launches_;  // The launches of each task, as last written.
  std::size_t own_launches_ = 0;
  std::map<DeviceCore*, std::size_t> peer_launches_;
  bool is_up_to_date_ = false;  // The last call into the back end did not throw.
};

}  // namespace tideline
