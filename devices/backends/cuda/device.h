#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/control_kernels.h"
#include "devices/backends/cuda/copy_kernel.h"
#include "devices/backends/cuda/resident/executor.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

DeviceProperties query_properties(CUdevice device);

class Device final : public backend::Device {
 public:
  explicit Device(const DeviceSpec& spec);

  const DeviceProperties& properties() const override { return properties_; }
  const void* wait_domain() const override { return &api(); }
  DriverStallGuard* stall_guard() const override;
  const void* function_domain() const override { return context_->handle(); }
  bool enable_access(backend::Device& peer) override;
  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override;
  void deallocate(void* block, MemoryKind kind) noexcept override;
  std::unique_ptr<backend::Queue> create_queue(const QueueOptions& options) override;
  std::unique_ptr<backend::Recording> create_recording(const ReplayOptions& options) override;
  bool can_replay_for(backend::Device& peer) override;
  bool can_decide() override { return control_kernels_->load(); }
  std::size_t merge_copies(std::span<const StridedCopy> copies,
                           backend::CommandSink& sink) override {
    return copy_kernel_->merge(copies, sink);
  }
  std::optional<backend::Functions> load(const Image& image, bool checks_bounds) override;

  Context& context() const { return *context_; }
  ControlKernels& control_kernels() const { return *control_kernels_; }
  const CopyKernel& copy_kernel() const { return *copy_kernel_; }

 private:
  const std::shared_ptr<Context> context_;
  const std::shared_ptr<resident::Executors> executors_;
  const std::shared_ptr<ControlKernels> control_kernels_;
  DeviceProperties properties_;
  const std::shared_ptr<CopyKernel> copy_kernel_ = std::make_shared<CopyKernel>();

  std::mutex mutex_;
  std::unordered_map<void*, void*> bases_;  // The driver's address of each aligned block.
};

}  // namespace tideline::cuda
