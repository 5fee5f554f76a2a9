#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "devices/backends/level_zero/closed_graph.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// Replays a command graph as a `ClosedGraph`. A list can be neither changed nor executed again
/// while it runs, so the recording keeps as many copies as there were ever replays in flight.
class Recording final : public backend::Recording {
 public:
  /// Gives the hardware of a task's `peer`, which is null for the recording's own device.
  using HardwareOf = std::function<const Hardware&(const backend::Device* peer)>;

  Recording(std::shared_ptr<Context> context, HardwareOf hardware_of)
      : context_(std::move(context)), hardware_of_(std::move(hardware_of)) {}

  void prepare(const backend::CommandGraph& graph) override;
  bool update(backend::Queue& queue, const backend::CommandGraph& graph,
              std::span<const std::uint32_t> changed) override;
  std::optional<backend::Replayed> replay(backend::Queue& queue, const backend::CommandGraph& graph,
                                          const backend::Rounds& rounds) override;
  std::string method() const override;

 private:
  /// Prefers a copy that has `version`.
  ClosedGraph& idle_copy(const ClosedGraph::Version& version);

  const std::shared_ptr<Context> context_;
  const HardwareOf hardware_of_;
  std::vector<const Hardware*> devices_;  // Of each task.
  bool has_peers_ = false;
  ListLayout layout_;
  GraphCommands commands_;
  bool has_native_ = false;
  std::uint64_t changes_ = 0;  // See `ClosedGraph::Version`.
  std::deque<ClosedGraph> copies_;
};

}  // namespace tideline::level_zero
