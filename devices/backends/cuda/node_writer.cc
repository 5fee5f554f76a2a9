#include "devices/backends/cuda/node_writer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/small_vector.h"
#include "devices/backends/cuda/device.h"

namespace tideline::cuda {

void NodeWriter::on_device(const backend::Device* device, const std::function<void()>& action) {
  const auto* const peer = static_cast<const Device*>(device);
  context_ = peer != nullptr ? &peer->context() : &own_context_;
  kernels_ = peer != nullptr ? &peer->control_kernels() : &state_.kernels();
  copy_kernel_ = peer != nullptr ? &peer->copy_kernel() : &state_.copy_kernel();
  // A kernel node runs in the context that is current when the node is made.
  const CurrentContext current(context_->handle());
  action();
}

void NodeWriter::write(const backend::CommandGraph& command_graph, std::size_t task) {
  on_device(command_graph.peer(task), [&] { command_graph.write(task, *this); });
}

void NodeWriter::launch(const backend::Function& function, const Grid& grid,
                        std::span<const std::byte> arguments) {
  put_kernel(function, grid, arguments.data(), true);
}

void NodeWriter::skip_launch(const backend::Function& function, const Grid& grid,
                             std::span<const std::byte> arguments) {
  put_kernel(function, {{1}, grid.group_size, grid.local_bytes}, arguments.data(), false);
}

void NodeWriter::put_kernel(const backend::Function& function, const Grid& grid,
                            const std::byte* arguments, bool is_enabled) {
  const auto& kernel = static_cast<const Function&>(function);
  SmallVector<void*, 16> parameters = parameters_of(arguments, kernel.entry_offsets());
  CUgraphNodeParams node =
      kernel_node(context_->handle(), kernel.handle(arguments), grid, parameters.data());
  if (counted_ == nullptr || !is_enabled)
    return put(node, kernel.early_handle(arguments), is_enabled);
  node.kernel.func = kernel.general_handle();
  put_counted({.status = state_.status(),
               .count = counted_->count,
               .tag = counted_->tag,
               .most = counted_->most_count,
               .group_size = narrow(grid.group_size.x),
               .offsets = size_offsets(*kernel.info().portable)},
              node);
}

CUgraphNodeParams NodeWriter::control_node(CUfunction function, void** parameter) const {
  return kernel_node(context_->handle(), function, {{1}, {1}}, parameter);
}

void NodeWriter::put_decision(ControlKernels::Decision decision,
                              std::span<const backend::Control::Condition> conditions) {
  for (const auto& [flag, runs_if_set] : conditions)
    decision.flags[decision.flag_count++] = {flag.data(), narrow(flag.size()),
                                             runs_if_set ? 1U : 0U};
  void* parameter = &decision;
  CUgraphNodeParams node = control_node(kernels_->decide(), &parameter);
  put(node, nullptr, true);
}

void NodeWriter::nest(const backend::CommandGraph& body, const backend::Control& control) {
  const auto write_tasks = [&] {
    put_tasks(body, [&](std::size_t task) {
      counted_ = std::ranges::binary_search(control.counted_tasks, task) ? &control : nullptr;
      body.write(task, *this);
      counted_ = nullptr;
    });
  };
  const bool is_loop = control.rounds > 1;
  if (!is_loop && control.conditions.empty()) return write_tasks();

  const auto [handle, index] = take_handle();
  ControlKernels::Decision decision{handle, state_.status(), is_loop ? state_.state(index) : 0};
  put_decision(decision, control.conditions);
  put_conditional(handle, is_loop ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF, [&] {
    write_tasks();
    if (!is_loop) return;
    decision.most_rounds = control.rounds;
    const backend::Control::Condition goes_on{control.stop_flag, /*runs_if_set=*/false};
    put_decision(decision, {&goes_on, 1});
  });
}

void NodeWriter::copy(const StridedCopy& copy) {
  if (!context_->copies_by_row(copy)) return put_copy(copy, true);
  for (std::size_t row = 0; row < copy.rows; ++row) {
    put_copy({.from = static_cast<const std::byte*>(copy.from) + row * copy.from_pitch,
              .to = static_cast<std::byte*>(copy.to) + row * copy.to_pitch,
              .width = copy.width},
             true);
  }
}

void NodeWriter::skip_copy() {
  auto* placeholder = reinterpret_cast<std::byte*>(context_->placeholder());
  put_copy({.from = placeholder, .to = placeholder + 4, .width = 4}, false);
}

void NodeWriter::put_copy(const StridedCopy& copy, bool is_enabled) {
  CUgraphNodeParams node = blank_node(CU_GRAPH_NODE_TYPE_MEMCPY);
  node.memcpy.copyCtx = context_->handle();
  CUDA_MEMCPY3D& description = node.memcpy.copyParams;
  description.srcMemoryType = description.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  description.srcDevice = reinterpret_cast<CUdeviceptr>(copy.from);
  description.srcPitch = copy.from_pitch;
  description.dstDevice = reinterpret_cast<CUdeviceptr>(copy.to);
  description.dstPitch = copy.to_pitch;
  description.WidthInBytes = copy.width;
  description.Height = copy.rows;
  description.Depth = 1;
  put(node, nullptr, is_enabled);
}

void NodeWriter::fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) {
  if (may_put_kernel() && copy_kernel_->fill(to, bytes, pattern, *this)) return;
  put_fill(reinterpret_cast<CUdeviceptr>(to), bytes, pattern, true);
}

void NodeWriter::skip_fill() {
  put_fill(context_->placeholder(), 8, std::array<std::byte, 4>{}, false);
}

void NodeWriter::put_fill(CUdeviceptr to, std::size_t bytes, std::span<const std::byte> pattern,
                          bool is_enabled) {
  CUgraphNodeParams node = blank_node(CU_GRAPH_NODE_TYPE_MEMSET);
  node.memset.dst = to;
  std::memcpy(&node.memset.value, pattern.data(), pattern.size());
  node.memset.elementSize = narrow(pattern.size());
  node.memset.width = bytes / pattern.size();
  node.memset.height = 1;
  node.memset.ctx = context_->handle();
  put(node, nullptr, is_enabled);
}

}  // namespace tideline::cuda
