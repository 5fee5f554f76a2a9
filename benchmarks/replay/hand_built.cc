#include "benchmarks/replay/hand_built.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "devices/compiler/format/protocol.h"
#include "devices/compiler/images.h"
#include "devices/hal/launch.h"
#include "devices/hal/portable.h"

namespace tideline::benchmarks {
namespace {

constexpr const char* kDecidePtx = R"(
.version 8.0
.target sm_75
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry decide(.param .u64 condition, .param .u64 flag) {
  .reg .u64 handle, address;
  .reg .u32 is_set, goes_on;
  .param .b64 first;
  .param .b32 second;
  ld.param.u64 handle, [condition];
  ld.param.u64 address, [flag];
  ld.global.u32 is_set, [address];
  xor.b32 goes_on, is_set, 1;
  st.param.b64 [first], handle;
  st.param.b32 [second], goes_on;
  call.uni cudaGraphSetConditional, (first, second);
  ret;
})";

}  // namespace

Entry load_entry(const Image& ptx, const char* kernel, Edges edges) {
  const compiler::ProgramDescription kernels =
      compiler::find_description(ptx.bytes, kernel).value_or(compiler::ProgramDescription());
  const auto found = std::ranges::find(kernels, kernel, &compiler::KernelDescription::name);
  const std::string name = edges == Edges::kPlain
                               ? entry_name(ptx.bytes, kernel)
                               : std::string(compiler::kEarlyEntryPrefix) + kernel;
  return {PlainCuda::load(ptx.bytes, name.c_str()), kernels.at(found - kernels.begin())};
}

HandBuilt::HandBuilt(Edges edges) : edges_(edges) {
  PLAIN_CUDA(cuGraphCreate, &graph_, 0);
  open_ = graph_;
}

HandBuilt::~HandBuilt() {
  cuda_symbol<decltype(&cuGraphExecDestroy)>("cuGraphExecDestroy")(executable_);
  cuda_symbol<decltype(&cuGraphDestroy)>("cuGraphDestroy")(graph_);
}

void HandBuilt::add_portable(const Entry& entry, const Grid& grid,
                             const std::vector<std::size_t>& after,
                             std::span<const std::byte> arguments) {
  std::vector<std::byte> block(arguments.begin(), arguments.end());
  block.resize(entry.description.argument_bytes);
  pack_geometry(entry.description, geometry_of(grid), block.data());
  void* parameters[] = {block.data()};
  add_node(entry.function, grid, after, parameters);
}

void HandBuilt::add_node(CUfunction function, const Grid& grid,
                         const std::vector<std::size_t>& after, void** parameters) {
  CUgraphNodeParams node;
  std::memset(&node, 0, sizeof(node));
  node.type = CU_GRAPH_NODE_TYPE_KERNEL;
  CUDA_KERNEL_NODE_PARAMS_v3& kernel = node.kernel;
  kernel.func = function;
  kernel.gridDimX = static_cast<unsigned>(grid.groups.x);
  kernel.blockDimX = static_cast<unsigned>(grid.group_size.x);
  kernel.gridDimY = kernel.gridDimZ = kernel.blockDimY = kernel.blockDimZ = 1;
  kernel.kernelParams = parameters;
  std::vector<CUgraphNode> predecessors;
  predecessors.reserve(after.size());
  for (const std::size_t earlier : after) predecessors.push_back(nodes_[earlier]);
  CUgraphEdgeData edge{};
  if (edges_ == Edges::kProgrammatic) {
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }
  const std::vector<CUgraphEdgeData> edges(after.size(), edge);
  PLAIN_CUDA(cuGraphAddNode, &nodes_.emplace_back(), open_, predecessors.data(), edges.data(),
             edges.size(), &node);
}

void HandBuilt::begin_loop() {
  CUcontext context = nullptr;
  PLAIN_CUDA(cuCtxGetCurrent, &context);
  PLAIN_CUDA(cuGraphConditionalHandleCreate, &condition_, graph_, context, 1,
             CU_GRAPH_COND_ASSIGN_DEFAULT);
  CUgraphNodeParams loop;
  std::memset(&loop, 0, sizeof(loop));
  loop.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  loop.conditional = {condition_, CU_GRAPH_COND_TYPE_WHILE, 1, nullptr, context};
  CUgraphNode node = nullptr;
  PLAIN_CUDA(cuGraphAddNode, &node, graph_, nullptr, nullptr, 0, &loop);
  open_ = loop.conditional.phGraph_out[0];
}

void HandBuilt::end_loop(CUdeviceptr flag) {
  void* parameters[] = {&condition_, &flag};
  add_node(PlainCuda::load(kDecidePtx, "decide"), {{1}, {1}}, {nodes_.size() - 1}, parameters);
}

void HandBuilt::launch(CUstream stream) {
  if (executable_ == nullptr) PLAIN_CUDA(cuGraphInstantiate, &executable_, graph_, 0);
  PLAIN_CUDA(cuGraphLaunch, executable_, stream);
}

}  // namespace tideline::benchmarks
