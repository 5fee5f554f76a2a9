#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <tideline/replay.h>

#include "devices/submission/encoder.h"

namespace tideline {

/// Tasks for one device, and the edges between them.
class CommandGraph {
 public:
  virtual std::size_t size() const = 0;

  /// The tasks that `task` must follow. Each has a lower index.
  virtual std::span<const std::uint32_t> waits(std::size_t task) const = 0;

  /// Writes the commands of `task`, which run in order. There may be none. A `native` one is called
  /// only to be captured. Copies and fills stay within memory that the device's kernels can reach.
  virtual void encode(std::size_t task, Encoder& encoder) const = 0;

 protected:
  ~CommandGraph() = default;
};

using backend::Rounds;

/// Runs one script again and again, by the fastest way that its device has. Thread-safe.
///
/// It serves any compute queue of one device. Each replay must be ordered after the one before,
/// which may not have ended yet. It is destroyed only after the last has.
class Recording {
 public:
  explicit Recording(const ReplayOptions& options = {}) : options_(options) {}

  /// Chooses the way and compiles what that needs, which the first replay would do otherwise. The
  /// script's addresses need not be real yet.
  void prepare(DeviceCore& device, const CommandGraph& command_graph);

  /// Comes before each `replay`, with an encoder of the same queue, and enqueues nothing.
  /// `command_graph` has the same size and edges each time. `changed` are the tasks whose commands
  /// differ from the last time, in rising order: in addresses, values, grids and sizes, which may
  /// also become or cease to be empty. The first time, and after a call that threw, all count as
  /// changed.
  ///
  /// Returns whether the replay would stall the driver, unless `instantiate` has done that first.
  bool update(Encoder& encoder, const CommandGraph& command_graph,
              std::span<const std::uint32_t> changed);

  /// It may wait for the kernels that are running, with the device's turnstile closed.
  void instantiate();

  /// Enqueues all of `command_graph`, as one piece of work. Returns how many of `rounds` it has
  /// taken on, which is at least one. Of those that the flag may stop, the device's statistics
  /// count only the first.
  std::size_t replay(Encoder& encoder, const CommandGraph& command_graph,
                     const Rounds& rounds = {});

  /// The way that it has chosen so far, as in "a CUDA Graph".
  std::string method() const;

 private:
  class BackendView;

  backend::Recording* recorded_on(DeviceCore& device, const CommandGraph& command_graph);

  const ReplayOptions options_;
  mutable std::mutex mutex_;
  std::unique_ptr<backend::Recording> recorded_;
  std::vector<std::size_t> launches_;  // Of each task, as it was last written.
  std::size_t all_launches_ = 0;
  bool is_up_to_date_ = false;  // The last call returned.
};

}  // namespace tideline
