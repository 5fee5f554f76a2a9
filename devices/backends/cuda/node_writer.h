#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/control_kernels.h"
#include "devices/backends/cuda/kernels/functions.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// Describes each command as a node of a CUDA Graph. An empty command gets a node too, because an
/// executable graph can change its nodes but not gain any. That node is a disabled launch, or a
/// copy or fill of placeholder bytes. Copies and fills must stay enabled, or the driver drops the
/// ordering through them.
class NodeWriter : public backend::CommandSink {
 public:
  void launch(const backend::Function& function, const Grid& grid,
              std::span<const std::byte> arguments) final;
  void copy(const StridedCopy& copy) final;
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) final;
  std::size_t max_fill_pattern() const final { return 4; }
  void skip_launch(const backend::Function& function, const Grid& grid,
                   std::span<const std::byte> arguments) final;
  void skip_copy() final;
  void skip_fill() final;
  /// A condition becomes an IF node and a loop a WHILE node, each after a kernel that sets its
  /// value. A count becomes a kernel that resizes the next node.
  void nest(const backend::CommandGraph& body, const backend::Control& control) final;

 protected:
  NodeWriter(Context& context, ControlState& state) : own_context_(context), state_(state) {}

  /// A node of a control kernel. `parameter` points to the address of its one parameter.
  CUgraphNodeParams control_node(CUfunction function, void** parameter) const;
  ControlKernels& kernels() const { return *kernels_; }

  /// Describes the commands of `task`, with the context of its device current.
  void write(const backend::CommandGraph& command_graph, std::size_t task);
  /// Calls `action` as `write` calls a task of `device`, which is null for the graph's own.
  void on_device(const backend::Device* device, const std::function<void()>& action);
  /// Only within those two.
  Context& context() const { return *context_; }

 private:
  /// What `node` points to lasts for this call only. `early` is a launch's
  /// `Function::early_handle`.
  virtual void put(CUgraphNodeParams& node, CUfunction early, bool is_enabled) = 0;

  /// Whether the next node may be a kernel.
  virtual bool may_put_kernel() const = 0;

  /// The handle of the next conditional node, and how many such nodes come before it.
  virtual std::pair<CUgraphConditionalHandle, std::size_t> take_handle() = 0;
  /// A conditional node, whose body gets the nodes that `write_body` describes.
  virtual void put_conditional(CUgraphConditionalHandle handle, CUgraphConditionalNodeType type,
                               const std::function<void()>& write_body) = 0;
  /// Calls `write_task` for each task of a nested graph, in order.
  virtual void put_tasks(const backend::CommandGraph& body,
                         const std::function<void(std::size_t)>& write_task) = 0;
  /// A kernel that resizes `launch`, and then that launch. `resizing` lacks only its node.
  virtual void put_counted(ControlKernels::Resizing resizing, CUgraphNodeParams& launch) = 0;

  void put_decision(ControlKernels::Decision decision,
                    std::span<const backend::Control::Condition> conditions);
  void put_kernel(const backend::Function& function, const Grid& grid, const std::byte* arguments,
                  bool is_enabled);
  void put_copy(const StridedCopy& copy, bool is_enabled);
  void put_fill(CUdeviceptr to, std::size_t bytes, std::span<const std::byte> pattern,
                bool is_enabled);

  Context& own_context_;
  ControlState& state_;
  Context* context_ = nullptr;
  ControlKernels* kernels_ = nullptr;
  const CopyKernel* copy_kernel_ = nullptr;
  const backend::Control* counted_ = nullptr;  // Set while a task with a count is written.
};

}  // namespace tideline::cuda
