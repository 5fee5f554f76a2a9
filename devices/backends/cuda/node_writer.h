#pragma once

#include <cstddef>
#include <span>

#include "devices/backends/cuda/context/context.h"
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

 protected:
  explicit NodeWriter(Context& context) : own_context_(context) {}

  /// Describes the commands of `task`, with the context of its device current.
  void write(const backend::CommandGraph& command_graph, std::size_t task);
  /// Only within `write`.
  Context& context() const { return *context_; }

 private:
  /// What `node` points to lasts for this call only. `early` is a launch's
  /// `Function::early_handle`.
  virtual void put(CUgraphNodeParams& node, CUfunction early, bool is_enabled) = 0;

  void put_kernel(const backend::Function& function, const Grid& grid, const std::byte* arguments,
                  bool is_enabled);
  void put_copy(const StridedCopy& copy, bool is_enabled);
  void put_fill(CUdeviceptr to, std::size_t bytes, std::span<const std::byte> pattern,
                bool is_enabled);

  Context& own_context_;
  Context* context_ = nullptr;
};

}  // namespace tideline::cuda
