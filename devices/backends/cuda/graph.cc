#include "devices/backends/cuda/graph.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/logging.h"
#include "devices/backends/cuda/context/stall.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/backends/cuda/node_writer.h"

namespace tideline::cuda {
namespace {

constexpr CUgraphNodeType kCaptured = CU_GRAPH_NODE_TYPE_GRAPH;

/// Unlike a stream's handle, its id is never reused.
unsigned long long id_of(CUstream stream) {
  unsigned long long id = 0;
  TIDELINE_CUDA(cuStreamGetId, stream, &id);
  return id;
}

std::size_t groups_of(const CUgraphNodeParams& node) {
  return std::size_t{node.kernel.gridDimX} * node.kernel.gridDimY * node.kernel.gridDimZ;
}

}  // namespace

class Graph::Builder final : public NodeWriter {
 public:
  Builder(Context& context, Graph& graph, CUstream stream)
      : NodeWriter(context), graph_(graph), stream_(stream) {}

  void add(const backend::CommandGraph& command_graph, std::size_t task) {
    tail_.clear();
    for (const std::uint32_t earlier : command_graph.waits(task)) follow(ends_[earlier]);
    write(command_graph, task);
    ends_.push_back(join());
    graph_.starts_.push_back(graph_.nodes_.size());
  }

  /// Captures into the graph itself, because a child graph may not allocate memory, and cuBLAS
  /// does.
  void with_native(const std::function<void(void*)>& function) override {
    // Captured tasks stay in order, because the objects of `NativeContext::local` rely on that.
    if (last_captured_ != nullptr) follow(last_captured_);
    drop_duplicates();
    // The relaxed mode lets `function` make a library's handle, and leaves other threads alone.
    TIDELINE_CUDA(cuStreamBeginCaptureToGraph, stream_, handle(), tail_.data(), nullptr,
                  tail_.size(), CU_STREAM_CAPTURE_MODE_RELAXED);
    try {
      function(stream_);
      CUstreamCaptureStatus status{};
      const CUgraphNode* leaves = nullptr;
      const CUgraphEdgeData* edges = nullptr;
      std::size_t count = 0;
      TIDELINE_CUDA(cuStreamGetCaptureInfo, stream_, &status, nullptr, nullptr, &leaves, &edges,
                    &count);
      if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) tail_.assign(leaves, leaves + count);
    } catch (...) {
      check_release(end_capture(), "cuStreamEndCapture");
      throw;
    }
    check(end_capture(), "capturing a native task");
    last_captured_ = join();
    graph_.nodes_.push_back({last_captured_, kCaptured, true});
    graph_.captured_on_ = id_of(stream_);
  }

 private:
  struct Kernel {
    std::size_t position;  // In `nodes_`.
    const Context* context;
    std::size_t groups;
  };

  CUgraph handle() const { return graph_.graph_.get(); }
  void follow(CUgraphNode node) { tail_.push_back(node); }

  /// The driver rejects duplicate edges. Their order stays the same in every build, as `adopt`
  /// needs.
  void drop_duplicates() {
    if (tail_.size() < 2) return;
    seen_.clear();
    std::erase_if(tail_, [&](CUgraphNode node) { return !seen_.insert(node).second; });
  }

  CUresult end_capture() {
    CUgraph captured = nullptr;
    const CUresult result = api().cuStreamEndCapture(stream_, &captured);
    // The driver destroys the graph of a capture that went wrong.
    if (captured == nullptr) std::ignore = graph_.graph_.release();
    return result;
  }

  void put(CUgraphNodeParams& node, CUfunction early, bool is_enabled) override {
    drop_duplicates();
    const auto predecessor = tail_.size() == 1 ? kernels_.find(tail_.front()) : kernels_.end();
    const bool is_early =
        graph_.edges_ == Edges::kProgrammatic && is_enabled && predecessor != kernels_.end() &&
        predecessor->second.context == &context() && early != nullptr &&
        gains_from_early_start(context(), predecessor->second.groups, groups_of(node));
    if (is_early) node.kernel.func = early;
    CUgraphEdgeData programmatic{};
    programmatic.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    programmatic.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;

    CUgraphNode added = nullptr;
    TIDELINE_CUDA(cuGraphAddNode, &added, handle(), tail_.data(),
                  is_early ? &programmatic : nullptr, tail_.size(), &node);
    if (is_early) graph_.nodes_[predecessor->second.position].precedes_early = true;
    const bool is_kernel = node.type == CU_GRAPH_NODE_TYPE_KERNEL;
    if (is_kernel && is_enabled)
      kernels_.emplace(added, Kernel{graph_.nodes_.size(), &context(), groups_of(node)});
    graph_.nodes_.push_back({added, node.type, is_enabled || !is_kernel, is_early});
    tail_ = {added};
  }

  /// Returns one node that ends after all of `tail_`.
  CUgraphNode join() {
    drop_duplicates();
    if (tail_.size() != 1) {
      CUgraphNode added = nullptr;
      TIDELINE_CUDA(cuGraphAddEmptyNode, &added, handle(), tail_.data(), tail_.size());
      tail_ = {added};
    }
    return tail_.front();
  }

  Graph& graph_;
  CUstream stream_;
  std::unordered_map<CUgraphNode, Kernel> kernels_;  // The enabled ones.
  std::vector<CUgraphNode> tail_;                    // The next node's predecessors.
  std::vector<CUgraphNode> ends_;                    // The last node of each task so far.
  std::set<CUgraphNode> seen_;
  CUgraphNode last_captured_ = nullptr;
};

class Graph::Updater final : public NodeWriter {
 public:
  Updater(Context& context, Graph& graph) : NodeWriter(context), graph_(graph) {}

  bool update(const backend::CommandGraph& command_graph, std::size_t task) {
    left_ = graph_.nodes_of(task);
    graph_.has_changed_ = true;
    if (std::ranges::count(left_, kCaptured, &Node::type) != 0) return false;
    write(command_graph, task);
    while (fits_ && !left_.empty()) {
      if (left_.front().type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        skip_copy();
      } else if (left_.front().type == CU_GRAPH_NODE_TYPE_MEMSET) {
        skip_fill();
      } else {
        disable(take_node());
      }
    }
    return fits_;
  }

  void with_native(const std::function<void(void*)>&) override { fits_ = false; }

 private:
  void put(CUgraphNodeParams& wanted, CUfunction early, bool is_enabled) override {
    if (!fits_) return;
    if (left_.empty() || left_.front().type != wanted.type) {
      fits_ = !is_enabled;
      return;
    }
    Node& node = take_node();
    if (wanted.type == CU_GRAPH_NODE_TYPE_KERNEL && !is_enabled) return disable(node);
    if (node.is_early && early == nullptr) return give_up_programmatic_edges();
    if (node.is_early) wanted.kernel.func = early;
    fits_ = api().cuGraphExecNodeSetParams(graph_.executable_.get(), node.handle, &wanted) ==
            CUDA_SUCCESS;
    if (fits_) graph_.enable(node, true);
  }

  Node& take_node() { return std::exchange(left_, left_.subspan(1)).front(); }

  /// At either end of a programmatic edge, a disabled node would wait for nothing.
  void disable(Node& node) {
    node.is_early || node.precedes_early ? give_up_programmatic_edges()
                                         : graph_.enable(node, false);
  }

  void give_up_programmatic_edges() {
    fits_ = false;
    graph_.edges_ = Edges::kPlain;
  }

  Graph& graph_;
  std::span<Node> left_;  // The task's nodes that no command has taken yet.
  bool fits_ = true;
};

Graph::Graph(Context& context, const backend::CommandGraph& command_graph, CUstream stream,
             Edges edges)
    : edges_(edges) {
  CUgraph graph = nullptr;
  TIDELINE_CUDA(cuGraphCreate, &graph, 0);
  graph_.reset(graph);
  Builder builder(context, *this, stream);
  for (std::size_t task = 0; task < command_graph.size(); ++task) builder.add(command_graph, task);
}

bool Graph::runs_on(CUstream stream) const {
  return !captured_on_ || *captured_on_ == id_of(stream);
}

bool Graph::update(Context& context, const backend::CommandGraph& command_graph,
                   std::span<const std::uint32_t> changed) {
  Updater updater(context, *this);
  return std::ranges::all_of(
      changed, [&](std::uint32_t task) { return updater.update(command_graph, task); });
}

bool Graph::adopt(const Graph& other) {
  CUgraphExecUpdateResultInfo result{};
  if (starts_ != other.starts_ ||
      !std::ranges::equal(nodes_, other.nodes_, {}, &Node::type, &Node::type) ||
      !std::ranges::equal(nodes_, other.nodes_, {}, &Node::is_early, &Node::is_early) ||
      api().cuGraphExecUpdate(executable_.get(), other.graph_.get(), &result) != CUDA_SUCCESS) {
    return false;
  }
  for (std::size_t i = 0; i < nodes_.size(); ++i) enable(nodes_[i], other.nodes_[i].is_enabled);
  has_changed_ = true;
  return true;
}

void Graph::enable(Node& node, bool is_enabled) {
  if (node.is_enabled == is_enabled) return;
  TIDELINE_CUDA(cuGraphNodeSetEnabled, executable_.get(), node.handle, is_enabled ? 1 : 0);
  node.is_enabled = is_enabled;
}

void Graph::instantiate() {
  if (executable_) return;
  log(LogLevel::kDebug, "instantiating a CUDA Graph of {} commands", nodes_.size());
  const Stall stall;
  CUgraphExec executable = nullptr;
  TIDELINE_CUDA(cuGraphInstantiate, &executable, graph_.get(), 0);
  executable_.reset(executable);
  has_changed_ = true;
  for (Node& node : nodes_) enable(node, std::exchange(node.is_enabled, true));
}

std::size_t Graph::launch(CUstream stream) {
  instantiate();
  TIDELINE_CUDA(cuGraphLaunch, executable_.get(), stream);
  // A stream of an H100 took 510 launches of a small graph before it blocked, 241 of a graph with
  // 4,096 nodes, and 22 if that graph changed each time. This is twice the load that those suggest.
  return 4 + nodes_.size() / 1024 + (std::exchange(has_changed_, false) ? nodes_.size() / 40 : 0);
}

void Graph::Destroy::operator()(CUgraph graph) const {
  TIDELINE_CUDA_RELEASE(cuGraphDestroy, graph);
}

void Graph::Destroy::operator()(CUgraphExec executable) const {
  TIDELINE_CUDA_RELEASE(cuGraphExecDestroy, executable);
}

}  // namespace tideline::cuda
