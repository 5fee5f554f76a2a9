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
.visible .entry decide(.param .u64 condition, .param .u64 flag, .param .u32 wanted) {
  .reg .pred has_flag;
  .reg .u64 handle, address;
  .reg .u32 is_set, goes_on;
  .param .b64 first;
  .param .b32 second;
  ld.param.u64 handle, [condition];
  ld.param.u64 address, [flag];
  ld.param.u32 goes_on, [wanted];
  setp.ne.u64 has_flag, address, 0;
  mov.u32 is_set, goes_on;
  @has_flag ld.global.u32 is_set, [address];
  xor.b32 goes_on, is_set, goes_on;
  xor.b32 goes_on, goes_on, 1;
  st.param.b64 [first], handle;
  st.param.b32 [second], goes_on;
  call.uni cudaGraphSetConditional, (first, second);
  ret;
})";

}  // namespace

Entry load_entry(const Image& ptx, const char* kernel, Edges edges, bool is_whole) {
  const compiler::ProgramDescription kernels =
      compiler::find_description(ptx.bytes, kernel).value_or(compiler::ProgramDescription());
  const auto found = std::ranges::find(kernels, kernel, &compiler::KernelDescription::name);
  const std::string name = !is_whole ? std::string(compiler::kEntryPrefix) + kernel
                           : edges == Edges::kPlain
                               ? entry_name(ptx.bytes, kernel)
                               : std::string(compiler::kEarlyEntryPrefix) + kernel;
  return {PlainCuda::load(ptx.bytes, name.c_str()), kernels.at(found - kernels.begin())};
}

HandBuilt::HandBuilt(Edges edges) : edges_(edges) {
  PLAIN_CUDA(cuGraphCreate, &graph_, 0);
  levels_.push_back({graph_});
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
  add_node(node, after);
}

void HandBuilt::add_node(CUgraphNodeParams& node, const std::vector<std::size_t>& after) {
  levels_.back().last = {nodes_.size()};
  std::vector<CUgraphNode> predecessors;
  predecessors.reserve(after.size());
  for (const std::size_t earlier : after) predecessors.push_back(nodes_[earlier]);
  CUgraphEdgeData edge{};
  if (edges_ == Edges::kProgrammatic) {
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }
  const std::vector<CUgraphEdgeData> edges(after.size(), edge);
  PLAIN_CUDA(cuGraphAddNode, &nodes_.emplace_back(), levels_.back().graph, predecessors.data(),
             edges.data(), edges.size(), &node);
}

CUgraphConditionalHandle HandBuilt::make_condition() const {
  CUcontext context = nullptr;
  PLAIN_CUDA(cuCtxGetCurrent, &context);
  CUgraphConditionalHandle condition = 0;
  PLAIN_CUDA(cuGraphConditionalHandleCreate, &condition, levels_.back().graph, context, 1,
             CU_GRAPH_COND_ASSIGN_DEFAULT);
  return condition;
}

/// With no flag, the condition becomes true.
void HandBuilt::add_decision(CUgraphConditionalHandle condition, CUdeviceptr flag,
                             unsigned goes_on_at) {
  void* parameters[] = {&condition, &flag, &goes_on_at};
  add_node(PlainCuda::load(kDecidePtx, "decide"), {{1}, {1}}, last(), parameters);
}

void HandBuilt::begin_body(CUgraphConditionalHandle condition, CUgraphConditionalNodeType type) {
  CUcontext context = nullptr;
  PLAIN_CUDA(cuCtxGetCurrent, &context);
  CUgraphNodeParams node;
  std::memset(&node, 0, sizeof(node));
  node.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  node.conditional = {condition, type, 1, nullptr, context};
  add_node(node, last());
  levels_.push_back({node.conditional.phGraph_out[0], condition});
}

void HandBuilt::begin_loop() {
  const CUgraphConditionalHandle condition = make_condition();
  // The default value holds only at the start of the whole graph.
  if (levels_.size() > 1) add_decision(condition, 0, 1);
  begin_body(condition, CU_GRAPH_COND_TYPE_WHILE);
}

void HandBuilt::end_loop(CUdeviceptr flag) {
  add_decision(levels_.back().condition, flag, 0);
  levels_.pop_back();
}

void HandBuilt::begin_branch(CUdeviceptr flag) {
  const CUgraphConditionalHandle condition = make_condition();
  add_decision(condition, flag, 1);
  begin_body(condition, CU_GRAPH_COND_TYPE_IF);
}

void HandBuilt::end_branch() { levels_.pop_back(); }

void HandBuilt::launch(CUstream stream) {
  if (executable_ == nullptr) PLAIN_CUDA(cuGraphInstantiate, &executable_, graph_, 0);
  PLAIN_CUDA(cuGraphLaunch, executable_, stream);
}

}  // namespace tideline::benchmarks
