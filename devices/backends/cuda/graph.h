#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/control_kernels.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// A command graph as a CUDA Graph with the same edges. The context must be current for every
/// member. Neither an update nor the destructor affects the launches so far.
class Graph {
 public:
  enum class Edges {
    kPlain,
    /// Also programmatic edges, into each portable kernel that follows exactly one kernel and
    /// `gains_from_early_start`. Such a kernel starts early, while its predecessor runs, and waits
    /// on the device.
    kProgrammatic,
  };

  /// A loop over several devices cannot be a WHILE node, whose body must have one context. Instead
  /// its graph is *gated*, and launched several times ahead: it starts with a kernel on each device
  /// that disables the device's nodes once the flag is set. These tasks may write that flag.
  using FlagWriters = std::optional<std::vector<std::uint32_t>>;

  /// Builds the graph, and captures native commands on `stream`. `state` must outlive the graph's
  /// launches.
  Graph(Context& context, ControlState& state, const backend::CommandGraph& command_graph,
        CUstream stream, Edges edges, const FlagWriters& gated_for = std::nullopt);

  /// The edges that a rebuilt graph should have: `kPlain`, once a programmatic edge has prevented
  /// an update.
  Edges edges() const { return edges_; }

  /// Whether the same commands could make a gated graph.
  bool can_be_gated() const;
  const FlagWriters& gated_for() const { return gated_for_; }

  /// Whether the graph may be launched on `stream`. Captured work is tied to its stream, because it
  /// may use that stream's resources, such as the workspace of a cuBLAS handle.
  bool runs_on(CUstream stream) const;

  /// The driver stalls if the graph has more branches or kernels than it has ever held at once.
  void instantiate();
  bool is_instantiated() const { return executable_ != nullptr; }

  /// Rewrites the nodes of some tasks in the instantiated graph. Returns false if the driver
  /// cannot, and the graph must then not be launched unless `adopt` succeeds.
  bool update(Context& context, const backend::CommandGraph& command_graph,
              std::span<const std::uint32_t> changed);

  /// Updates this graph to the commands of `other`, which costs less than instantiating `other`.
  /// Returns false if the driver cannot.
  bool adopt(const Graph& other);

  /// Launches the graph, and instantiates it first if needed. Returns how many commands the launch
  /// adds to the queue's load.
  std::size_t launch(CUstream stream);

 private:
  class Builder;
  class Updater;

  struct Node {
    CUgraphNode handle;
    CUgraphNodeType type;  ///< Captured work counts as one node, of the child graph type.
    bool is_enabled;
    bool is_early = false;        ///< A programmatic edge ends here.
    bool precedes_early = false;  ///< A programmatic edge starts here.
    std::size_t nested_task = 0;  ///< Tells apart the tasks of nested graphs, within one task.
  };
  struct Destroy {
    void operator()(CUgraph graph) const;
    void operator()(CUgraphExec executable) const;
  };

  std::span<Node> nodes_of(std::size_t task) {
    return std::span(nodes_).subspan(starts_[task], starts_[task + 1] - starts_[task]);
  }
  void enable(Node& node, bool is_enabled);

  std::unique_ptr<std::remove_pointer_t<CUgraph>, Destroy> graph_;
  std::unique_ptr<std::remove_pointer_t<CUgraphExec>, Destroy> executable_;
  ControlState* state_;
  std::vector<Node> nodes_;
  std::vector<CUgraphConditionalHandle> handles_;
  std::vector<std::size_t> first_handles_;  // By task.
  bool changes_itself_ = false;             // Some kernel updates a node.
  std::vector<std::size_t> starts_ = {0};   // Where each task's nodes start.
  bool has_changed_ = false;                // Since the last launch.
  std::optional<unsigned long long> captured_on_;
  Edges edges_;
  FlagWriters gated_for_;
};

}  // namespace tideline::cuda
