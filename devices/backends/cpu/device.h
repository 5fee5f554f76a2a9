#pragma once

#include <cstddef>
#include <memory>

#include "devices/backends/cpu/worker_pool.h"
#include "devices/hal/backend.h"

namespace tideline::cpu {

/// The host's properties, with `threads` compute units.
DeviceProperties host_properties(std::size_t threads);

/// A device that runs all work on its own `WorkerPool`, with a thread for each compute unit.
class Device : public backend::Device {
 public:
  explicit Device(DeviceProperties properties);
  ~Device() override { pool_->close(); }

  const DeviceProperties& properties() const override { return properties_; }
  const void* wait_domain() const override;
  const void* function_domain() const override;
  bool enable_access(backend::Device&) override { return true; }
  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override;
  void deallocate(void* block, MemoryKind kind) noexcept override;
  std::unique_ptr<backend::Queue> create_queue(const QueueOptions& options) override;
  std::optional<backend::Functions> load(const Image& image, bool checks_bounds) override;
  backend::HostExecutor* executor() override { return pool_.get(); }
  void close() noexcept override { pool_->close(); }

 protected:
  const std::shared_ptr<WorkerPool>& pool() const { return pool_; }

 private:
  const DeviceProperties properties_;
  const std::shared_ptr<WorkerPool> pool_;
};

}  // namespace tideline::cpu
