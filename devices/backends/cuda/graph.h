#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "devices/backends/cuda/context/context.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// A script as a CUDA Graph with its true edges. The context must be current for every member, and
/// a change or the destructor leaves the launches so far as they are.
class Graph {
 public:
  enum class Edges {
    kPlain,
    /// Also programmatic ones, into portable kernels of one group that follow just one kernel. They
    /// start while that runs, and wait inside.
    kProgrammatic,
  };

  /// Captures the script's native commands on `stream`.
  Graph(Context& context, const backend::CommandGraph& command_graph, CUstream stream, Edges edges);

  /// What a graph for the same script should have: plain ones, once they have hindered an update.
  Edges edges() const { return edges_; }

  /// Captured work may use what belongs to its stream, such as the workspace of a cuBLAS handle.
  bool runs_on(CUstream stream) const;

  /// The driver stalls if that takes more branches or kernels than it has ever held at once.
  void instantiate();
  bool is_instantiated() const { return executable_ != nullptr; }

  /// Rewrites the nodes of some tasks, once it is instantiated. If the driver cannot, it returns
  /// false, and this graph must not be launched unless `adopt` succeeds.
  bool update(Context& context, const backend::CommandGraph& command_graph,
              std::span<const std::uint32_t> changed);

  /// Takes on the commands of `other`, if the driver can, which costs less than to instantiate
  /// that.
  bool adopt(const Graph& other);

  /// Instantiates it if need be. Returns how many commands it counts for in the stream.
  std::size_t launch(CUstream stream);

 private:
  class Builder;
  class Updater;

  struct Node {
    CUgraphNode handle;
    CUgraphNodeType type;  ///< Captured work counts as one node, of the type of a graph.
    bool is_enabled;
    bool is_early = false;        ///< A programmatic edge ends here.
    bool precedes_early = false;  ///< One starts here.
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
  std::vector<Node> nodes_;
  std::vector<std::size_t> starts_ = {0};  // Of each task's nodes.
  bool has_changed_ = false;               // Since the last launch.
  std::optional<unsigned long long> captured_on_;
  Edges edges_;
};

}  // namespace tideline::cuda
