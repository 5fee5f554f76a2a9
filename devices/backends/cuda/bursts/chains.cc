#include "devices/backends/cuda/bursts/chains.h"

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "devices/backends/cuda/loader/launch_forms.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda::bursts {
namespace {

constexpr const char* kEmptyKernelPtx = R"(
.version 7.0
.target sm_60
.address_size 64
.visible .entry nothing() { ret; })";

constexpr Grid kOneThread = {{1}, {1}};

struct Destroy {
  void operator()(CUgraph graph) const { TIDELINE_CUDA_RELEASE(cuGraphDestroy, graph); }
  void operator()(CUgraphExec graph) const { TIDELINE_CUDA_RELEASE(cuGraphExecDestroy, graph); }
};

bool are_equal(const Launch& a, const Launch& b) {
  return a.grid().groups == b.grid().groups && a.grid().group_size == b.grid().group_size &&
         a.grid().local_bytes == b.grid().local_bytes &&
         std::ranges::equal(a.arguments(), b.arguments());
}

}  // namespace

class Chains::Chain {
 public:
  Chain(CUcontext context, CUfunction empty, std::size_t length, Edges edges)
      : context_(context), empty_(empty), edges_(edges), nodes_(length) {
    CUgraph graph = nullptr;
    TIDELINE_CUDA(cuGraphCreate, &graph, 0);
    graph_.reset(graph);
    CUgraphEdgeData programmatic{};
    programmatic.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    programmatic.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    const CUgraphNode* previous = nullptr;
    for (Node& node : nodes_) {
      CUgraphNodeParams kernel = kernel_node(context_, empty_, kOneThread, nullptr);
      const bool is_early = previous != nullptr && edges == Edges::kProgrammatic;
      TIDELINE_CUDA(cuGraphAddNode, &node.handle, graph, previous,
                    is_early ? &programmatic : nullptr, previous != nullptr ? 1 : 0, &kernel);
      previous = &node.handle;
    }
    CUgraphExec executable = nullptr;
    TIDELINE_CUDA(cuGraphInstantiate, &executable, graph, 0);
    executable_.reset(executable);
  }

  bool fits(std::size_t length, Edges edges) const {
    return nodes_.size() == length && edges_ == edges;
  }

  bool launch(CUstream stream, std::span<const Link> links) {
    for (std::size_t i = 0; i < links.size(); ++i) {
      if (!assign(nodes_[i], links[i])) return false;
    }
    TIDELINE_CUDA(cuGraphLaunch, executable_.get(), stream);
    return true;
  }

  void clear() noexcept {
    for (Node& node : nodes_) {
      if (std::exchange(node.function, nullptr) == nullptr) continue;
      CUgraphNodeParams kernel = kernel_node(context_, empty_, kOneThread, nullptr);
      TIDELINE_CUDA_RELEASE(cuGraphExecNodeSetParams, executable_.get(), node.handle, &kernel);
    }
  }

 private:
  struct Node {
    CUgraphNode handle = nullptr;
    CUfunction function = nullptr;  // Null for the empty kernel.
    std::optional<Launch> launch;
  };

  /// A node that keeps its launch costs nothing, and also runs sooner on the GPU.
  bool assign(Node& node, const Link& link) {
    if (node.function == link.function && node.launch && are_equal(*node.launch, *link.launch))
      return true;
    node.launch.reset();
    SmallVector<void*, 16> parameters =
        parameters_of(link.launch->arguments().data(), link.offsets);
    CUgraphNodeParams kernel =
        kernel_node(context_, link.function, link.launch->grid(), parameters.data());
    if (api().cuGraphExecNodeSetParams(executable_.get(), node.handle, &kernel) != CUDA_SUCCESS)
      return false;
    node.function = link.function;
    node.launch.emplace(link.launch->function(), link.launch->grid(), link.launch->arguments());
    return true;
  }

  CUcontext context_;
  CUfunction empty_;
  const Edges edges_;
  std::vector<Node> nodes_;
  std::unique_ptr<std::remove_pointer_t<CUgraph>, Destroy> graph_;
  std::unique_ptr<std::remove_pointer_t<CUgraphExec>, Destroy> executable_;
};

Chains::Chains(CUcontext context) : context_(context) {}

Chains::~Chains() {
  for (Set& set : sets_) set.chains.clear();
  if (module_ != nullptr) TIDELINE_CUDA_RELEASE(cuModuleUnload, module_);
}

std::size_t Chains::length_for(std::size_t launches) {
  const auto* const found =
      std::ranges::find_if(kLengths, [&](std::size_t length) { return length <= launches; });
  return found != kLengths.end() ? *found : 0;
}

void Chains::build(bool has_programmatic_edges) noexcept {
  const std::lock_guard lock(mutex_);
  if (std::exchange(was_tried_, true)) return;
  try {
    CUfunction empty = nullptr;
    TIDELINE_CUDA(cuModuleLoadDataEx, &module_, kEmptyKernelPtx, 0, nullptr, nullptr);
    TIDELINE_CUDA(cuModuleGetFunction, &empty, module_, "nothing");
    for (Set& set : sets_) {
      for (const std::size_t length : kLengths) {
        for (const Edges edges : {Edges::kPlain, Edges::kProgrammatic}) {
          if (edges == Edges::kPlain || has_programmatic_edges)
            set.chains.push_back(std::make_unique<Chain>(context_, empty, length, edges));
        }
      }
    }
  } catch (...) {
    log(LogLevel::kDebug, "bursts of launches get no CUDA Graphs: {}",
        describe(std::current_exception()));
  }
}

Chains::Set* Chains::set_of(CUstream stream) {
  auto* const found = std::ranges::find(sets_, stream, &Set::stream);
  return found != sets_.end() ? found : nullptr;
}

bool Chains::launch(CUstream stream, std::span<const Link> links, Edges edges) {
  const std::lock_guard lock(mutex_);
  Set* set = set_of(stream);
  if (set == nullptr) set = set_of(nullptr);
  if (set == nullptr) return false;
  set->stream = stream;
  for (const std::unique_ptr<Chain>& chain : set->chains) {
    if (chain->fits(links.size(), edges)) return chain->launch(stream, links);
  }
  return false;
}

void Chains::release(CUstream stream) noexcept {
  const std::lock_guard lock(mutex_);
  if (Set* const set = set_of(stream)) set->stream = nullptr;
}

void Chains::clear() noexcept {
  const std::lock_guard lock(mutex_);
  for (Set& set : sets_) {
    for (const std::unique_ptr<Chain>& chain : set.chains) chain->clear();
  }
}

}  // namespace tideline::cuda::bursts
