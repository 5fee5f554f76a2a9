#include "devices/backends/cuda/queue.h"

#include <cstdint>
#include <cstring>
#include <utility>

#include "devices/backends/cuda/context/timestamp.h"
#include "devices/backends/cuda/kernels/functions.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {

Queue::Queue(std::shared_ptr<Context> context, std::shared_ptr<CopyKernel> copy_kernel,
             QueuePriority priority)
    : context_(std::move(context)),
      copy_kernel_(std::move(copy_kernel)),
      launcher_(std::make_shared<Launcher>(context_, priority)) {}

void Queue::launch(const backend::Function& function, const Grid& grid,
                   std::span<const std::byte> arguments) {
  launcher_->launch(static_cast<const Function&>(function), grid, arguments);
}

void Queue::copy(const StridedCopy& copy) { launcher_->copy(copy); }

void Queue::fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) {
  if (copy_kernel_->fill(to, bytes, pattern, *this)) return;
  const auto address = reinterpret_cast<CUdeviceptr>(to);
  std::uint32_t word = 0;
  std::memcpy(&word, pattern.data(), pattern.size());
  const CurrentContext current(context_->handle());
  if (pattern.size() == 4) {
    TIDELINE_CUDA(cuMemsetD32Async, address, word, bytes / 4, stream());
  } else if (pattern.size() == 2) {
    TIDELINE_CUDA(cuMemsetD16Async, address, static_cast<std::uint16_t>(word), bytes / 2, stream());
  } else {
    TIDELINE_CUDA(cuMemsetD8Async, address, static_cast<std::uint8_t>(word), bytes, stream());
  }
}

std::unique_ptr<backend::Event> Queue::record() { return launcher_->record(); }

void Queue::wait(backend::Event& event) { launcher_->wait(event); }

std::unique_ptr<backend::Timestamp> Queue::timestamp() {
  const CurrentContext current(context_->handle());
  auto timestamp = std::make_unique<Timestamp>(context_);
  TIDELINE_CUDA(cuEventRecord, timestamp->handle(), stream());
  return timestamp;
}

void Queue::quiesce() noexcept { launcher_->synchronize(); }

void Queue::with_native(const std::function<void(void*)>& function) {
  const CurrentContext current(context_->handle());
  function(stream());
}

}  // namespace tideline::cuda
