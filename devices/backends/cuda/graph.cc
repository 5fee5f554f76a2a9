#include "devices/backends/cuda/graph.h"

#include <algorithm>
#include <map>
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
      : NodeWriter(context, *graph.state_),
        graph_(graph),
        stream_(stream),
        open_(graph.graph_.get()) {}

  /// Adds a gate for each device, with no nodes yet.
  void add_gates(const backend::CommandGraph& command_graph) {
    for (std::size_t task = 0; task < command_graph.size(); ++task) {
      const backend::Device* const device = command_graph.peer(task);
      const auto [entry, is_new] = gates_.try_emplace(device);
      if (!is_new) continue;
      Gate& gate = entry->second;
      gate.parameter = {graph_.state_->status(), graph_.state_->state(gates_.size() - 1)};
      with_gate_node(device, gate, [&](CUgraphNodeParams& node) {
        TIDELINE_CUDA(cuGraphAddNode, &gate.node, handle(), nullptr, nullptr, 0, &node);
      });
    }
  }

  void finish_gates() {
    for (auto& [device, gate] : gates_) {
      with_gate_node(device, gate, [node = gate.node](CUgraphNodeParams& parameters) {
        TIDELINE_CUDA(cuGraphNodeSetParams, node, &parameters);
      });
    }
  }

  void add(const backend::CommandGraph& command_graph, std::size_t task) {
    tail_.clear();
    if (graph_.gated_for_) follow_gates(command_graph, task, *graph_.gated_for_);
    for (const std::uint32_t earlier : command_graph.waits(task)) follow(ends_[earlier]);
    graph_.first_handles_.push_back(graph_.handles_.size());
    nested_task_ = 0;
    write(command_graph, task);
    ends_.push_back(join());
    for (std::size_t index = graph_.starts_.back();
         graph_.gated_for_ && index < graph_.nodes_.size(); ++index) {
      Gate& gate = gates_.at(command_graph.peer(task));
      gate.parameter.nodes.at(gate.size++) = make_updatable(graph_.nodes_[index].handle);
    }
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

  struct Gate {
    CUgraphNode node = nullptr;
    ControlKernels::Gate parameter;
    std::size_t size = 0;
  };

  template <class Use>
  void with_gate_node(const backend::Device* device, Gate& gate, Use use) {
    on_device(device, [&] {
      if (kernels().gate() == nullptr) raise(ErrorCode::kUnavailable, "a device has no gate");
      void* parameter = &gate.parameter;
      CUgraphNodeParams node = control_node(kernels().gate(), &parameter);
      node.kernel.blockDimX = narrow(std::max<std::size_t>(gate.size, 1));
      use(node);
    });
  }

  /// Each node follows its device's gate, and the flag changes only after all gates have read it.
  void follow_gates(const backend::CommandGraph& command_graph, std::size_t task,
                    std::span<const std::uint32_t> flag_writers) {
    const backend::Device* const own = command_graph.peer(task);
    const bool writes_flag = std::ranges::binary_search(flag_writers, task);
    const bool follows_own =
        std::ranges::any_of(command_graph.waits(task),
                            [&](std::uint32_t other) { return command_graph.peer(other) == own; });
    for (const auto& [device, gate] : gates_) {
      if (device == own ? !follows_own : writes_flag) follow(gate.node);
    }
  }

  CUgraphDeviceNode make_updatable(CUgraphNode node) {
    CUkernelNodeAttrValue updatable{};
    updatable.deviceUpdatableKernelNode.deviceUpdatable = 1;
    TIDELINE_CUDA(cuGraphKernelNodeSetAttribute, node,
                  CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &updatable);
    graph_.changes_itself_ = true;
    return updatable.deviceUpdatableKernelNode.devNode;
  }

  CUgraph handle() const { return open_; }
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
    graph_.nodes_.push_back(
        {added, node.type, is_enabled || !is_kernel, is_early, false, nested_task_});
    tail_ = {added};
  }

  bool may_put_kernel() const override { return true; }

  std::pair<CUgraphConditionalHandle, std::size_t> take_handle() override {
    TIDELINE_CUDA(cuGraphConditionalHandleCreate, &graph_.handles_.emplace_back(), handle(),
                  context().handle(), 0, 0);
    return {graph_.handles_.back(), graph_.handles_.size() - 1};
  }

  void put_conditional(CUgraphConditionalHandle condition, CUgraphConditionalNodeType type,
                       const std::function<void()>& write_body) override {
    CUgraphNodeParams node = blank_node(CU_GRAPH_NODE_TYPE_CONDITIONAL);
    node.conditional = {condition, type, 1, nullptr, context().handle()};
    put(node, nullptr, true);
    std::vector<CUgraphNode> tail = std::exchange(tail_, {});
    CUgraph outer = std::exchange(open_, node.conditional.phGraph_out[0]);
    write_body();
    open_ = outer;
    tail_ = std::move(tail);
  }

  void put_tasks(const backend::CommandGraph& body,
                 const std::function<void(std::size_t)>& write_task) override {
    const std::vector<CUgraphNode> start = tail_;
    std::vector<CUgraphNode> ends(body.size());
    std::vector<bool> is_followed(body.size());
    for (std::size_t task = 0; task < body.size(); ++task) {
      tail_ = body.waits(task).empty() ? start : std::vector<CUgraphNode>();
      for (const std::uint32_t earlier : body.waits(task)) {
        follow(ends[earlier]);
        is_followed[earlier] = true;
      }
      ++nested_task_;
      write_task(task);
      ends[task] = join();
    }
    ++nested_task_;
    tail_.clear();
    for (std::size_t task = 0; task < body.size(); ++task) {
      if (!is_followed[task]) follow(ends[task]);
    }
  }

  void put_counted(ControlKernels::Resizing resizing, CUgraphNodeParams& launch) override {
    void* parameter = &resizing;
    CUgraphNodeParams resize = control_node(kernels().resize(), &parameter);
    put(resize, nullptr, true);
    CUgraphNode resizer = tail_.front();
    put(launch, nullptr, true);
    kernels_.erase(tail_.front());  // It may be disabled, so no programmatic edge may start there.
    resizing.node = make_updatable(tail_.front());
    TIDELINE_CUDA(cuGraphNodeSetParams, resizer, &resize);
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
  CUgraph open_;  // It gets the new nodes: the graph, or the body of a conditional node.
  std::size_t nested_task_ = 0;
  std::unordered_map<CUgraphNode, Kernel> kernels_;  // The enabled ones.
  std::vector<CUgraphNode> tail_;                    // The next node's predecessors.
  std::vector<CUgraphNode> ends_;                    // The last node of each task so far.
  std::map<const backend::Device*, Gate> gates_;
  std::set<CUgraphNode> seen_;
  CUgraphNode last_captured_ = nullptr;
};

class Graph::Updater final : public NodeWriter {
 public:
  Updater(Context& context, Graph& graph) : NodeWriter(context, *graph.state_), graph_(graph) {}

  bool update(const backend::CommandGraph& command_graph, std::size_t task) {
    left_ = graph_.nodes_of(task);
    next_handle_ = graph_.first_handles_[task];
    nested_task_ = 0;
    graph_.has_changed_ = true;
    if (std::ranges::count(left_, kCaptured, &Node::type) != 0) return false;
    write(command_graph, task);
    disable_rest();
    return fits_;
  }

  void with_native(const std::function<void(void*)>&) override { fits_ = false; }

 private:
  bool has_node() const { return !left_.empty() && left_.front().nested_task == nested_task_; }

  /// Deals with the task's nodes that no command has taken.
  void disable_rest() {
    while (fits_ && has_node()) {
      if (left_.front().type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        skip_copy();
      } else if (left_.front().type == CU_GRAPH_NODE_TYPE_MEMSET) {
        skip_fill();
      } else {
        disable(take_node());
      }
    }
  }

  bool may_put_kernel() const override {
    return has_node() && left_.front().type == CU_GRAPH_NODE_TYPE_KERNEL;
  }

  std::pair<CUgraphConditionalHandle, std::size_t> take_handle() override {
    const std::size_t index = next_handle_++;
    return {graph_.handles_[index], index};
  }

  void put_conditional(CUgraphConditionalHandle, CUgraphConditionalNodeType,
                       const std::function<void()>& write_body) override {
    if (!fits_) return;
    take_node();
    write_body();
  }

  void put_tasks(const backend::CommandGraph& body,
                 const std::function<void(std::size_t)>& write_task) override {
    for (std::size_t task = 0; task < body.size() && fits_; ++task) {
      ++nested_task_;
      write_task(task);
      disable_rest();
    }
    ++nested_task_;
  }

  void put_counted(ControlKernels::Resizing resizing, CUgraphNodeParams& launch) override {
    if (!fits_) return;
    CUkernelNodeAttrValue updatable{};
    TIDELINE_CUDA(cuGraphKernelNodeGetAttribute, left_[1].handle,
                  CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &updatable);
    resizing.node = updatable.deviceUpdatableKernelNode.devNode;
    void* parameter = &resizing;
    CUgraphNodeParams resize = control_node(kernels().resize(), &parameter);
    put(resize, nullptr, true);
    put(launch, nullptr, true);
  }

  void put(CUgraphNodeParams& wanted, CUfunction early, bool is_enabled) override {
    if (!fits_) return;
    if (!has_node() || left_.front().type != wanted.type) {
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
    if (graph_.gated_for_) return void(fits_ = false);  // The gate would enable the node again.
    node.is_early || node.precedes_early ? give_up_programmatic_edges()
                                         : graph_.enable(node, false);
  }

  void give_up_programmatic_edges() {
    fits_ = false;
    graph_.edges_ = Edges::kPlain;
  }

  Graph& graph_;
  std::span<Node> left_;  // The task's nodes that no command has taken yet.
  std::size_t next_handle_ = 0;
  std::size_t nested_task_ = 0;
  bool fits_ = true;
};

Graph::Graph(Context& context, ControlState& state, const backend::CommandGraph& command_graph,
             CUstream stream, Edges edges, const FlagWriters& gated_for)
    : state_(&state), edges_(edges), gated_for_(gated_for) {
  CUgraph graph = nullptr;
  TIDELINE_CUDA(cuGraphCreate, &graph, 0);
  graph_.reset(graph);
  Builder builder(context, *this, stream);
  if (gated_for_) builder.add_gates(command_graph);
  for (std::size_t task = 0; task < command_graph.size(); ++task) builder.add(command_graph, task);
  builder.finish_gates();
}

bool Graph::can_be_gated() const {
  // Each task must have a node, so that no gate is left without any.
  return !changes_itself_ && nodes_.size() <= ControlKernels::Gate::kMostNodes &&
         std::ranges::adjacent_find(starts_) == starts_.end() &&
         std::ranges::all_of(nodes_, [](const Node& node) {
           return node.type == CU_GRAPH_NODE_TYPE_KERNEL && node.is_enabled;
         });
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
  // The kernels of `other` would steer the nodes of `other`.
  if (!handles_.empty() || changes_itself_ || starts_ != other.starts_ ||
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
  if (changes_itself_ && has_changed_) TIDELINE_CUDA(cuGraphUpload, executable_.get(), stream);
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
