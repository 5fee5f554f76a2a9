#pragma once

#include <memory>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/copy_kernel.h"
#include "devices/backends/cuda/launcher.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// A stream. The driver picks the engine for each command, so copy queues are streams too.
class Queue final : public backend::Queue {
 public:
  Queue(std::shared_ptr<Context> context, std::shared_ptr<CopyKernel> copy_kernel,
        QueuePriority priority);

  void launch(const backend::Function& function, const Grid& grid,
              std::span<const std::byte> arguments) override;
  void copy(const StridedCopy& copy) override;
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) override;
  std::size_t max_fill_pattern() const override { return 4; }
  backend::SharedRoom* shared_room() const override { return &context_->gpu_load().commands; }
  std::unique_ptr<backend::Event> record() override;
  void wait(backend::Event& event) override;
  std::unique_ptr<backend::Timestamp> timestamp() override;
  void quiesce() noexcept override;
  void with_native(const std::function<void(void*)>& function) override;

  /// See `Launcher::stream`.
  CUstream stream() { return launcher_->stream(); }

 private:
  const std::shared_ptr<Context> context_;
  const std::shared_ptr<CopyKernel> copy_kernel_;
  const std::shared_ptr<Launcher> launcher_;  // Shared with the events.
};

}  // namespace tideline::cuda
