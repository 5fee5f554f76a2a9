#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace tideline {

/// A copy, a fill or a launch of a portable kernel that a `sim` device is given.
struct SimCommand {
  std::string_view device = {};
  std::string_view kernel = {};  ///< Empty for a copy or a fill.
  /// Of a launch, with its last groups counted whole.
  std::size_t work_items = 0;
};

enum class SimFault {
  kNone,
  kRefuse,      ///< The driver rejects the command. Its task fails, and the device goes on.
  kLoseDevice,  ///< The command is accepted, and faults when it runs. The device does no more work.
};

/// How `sim` devices behave. They run on the CPU, with queues and memory of their own as a GPU has,
/// so that multi-GPU code can be tested with no GPU.
struct SimOptions {
  /// Each launch, copy and fill first sleeps for a random time up to this.
  std::chrono::microseconds max_delay = {};
  std::uint64_t seed = 0;
  /// If false, data goes from one `sim` device to another through the host.
  bool peer_access = true;
  /// Copies from a peer arrive damaged, as with some real drivers.
  bool corrupt_peer_copies = false;
  /// Chooses the fault of each command. It is called from any thread, and must not call Tideline.
  std::function<SimFault(const SimCommand&)> inject = nullptr;
  /// Fails a task that changes what it declared read-only, or leaves unwritten part of a view that
  /// it promised to overwrite.
  bool check = false;
  /// Gives the devices speeds: each command keeps its device busy for this much longer, and the
  /// device takes such commands one at a time. It is called as `inject` is.
  std::function<std::chrono::nanoseconds(const SimCommand&)> duration = nullptr;
};

}  // namespace tideline
