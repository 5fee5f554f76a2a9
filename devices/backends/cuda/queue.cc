#include "devices/backends/cuda/queue.h"

#include <cstdint>
#include <cstring>
#include <utility>

#include "devices/backends/cuda/context/event.h"
#include "devices/backends/cuda/context/timestamp.h"
#include "devices/backends/cuda/kernels/functions.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {
namespace {

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

Queue::Queue(std::shared_ptr<Context> context, QueuePriority priority)
    : context_(std::move(context)),
      stream_(context_->create_stream(priority)),
      launcher_(context_->handle(), stream_.get()) {}

void Queue::launch(const backend::Function& function, const Grid& grid,
                   std::span<const std::byte> arguments) {
  launcher_.launch(static_cast<const Function&>(function), grid, arguments);
}

void Queue::copy(const StridedCopy& copy) {
  const CurrentContext current(context_->handle());
  if (context_->copies_by_row(copy)) {
    for (std::size_t row = 0; row < copy.rows; ++row) {
      TIDELINE_CUDA(cuMemcpyAsync, address(copy.to) + row * copy.to_pitch,
                    address(copy.from) + row * copy.from_pitch, copy.width, stream());
    }
    return;
  }
  CUDA_MEMCPY2D description{};
  description.srcMemoryType = description.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  description.srcDevice = address(copy.from);
  description.srcPitch = copy.from_pitch;
  description.dstDevice = address(copy.to);
  description.dstPitch = copy.to_pitch;
  description.WidthInBytes = copy.width;
  description.Height = copy.rows;
  TIDELINE_CUDA(cuMemcpy2DAsync, &description, stream());
}

void Queue::fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) {
  std::uint32_t word = 0;
  std::memcpy(&word, pattern.data(), pattern.size());
  const CurrentContext current(context_->handle());
  if (pattern.size() == 4) {
    TIDELINE_CUDA(cuMemsetD32Async, address(to), word, bytes / 4, stream());
  } else if (pattern.size() == 2) {
    TIDELINE_CUDA(cuMemsetD16Async, address(to), static_cast<std::uint16_t>(word), bytes / 2,
                  stream());
  } else {
    TIDELINE_CUDA(cuMemsetD8Async, address(to), static_cast<std::uint8_t>(word), bytes, stream());
  }
}

std::unique_ptr<backend::Event> Queue::record() {
  const CurrentContext current(context_->handle());
  auto event = std::make_unique<Event>(context_);
  TIDELINE_CUDA(cuEventRecord, event->handle(), stream());
  return event;
}

void Queue::wait(backend::Event& event) {
  const CurrentContext current(context_->handle());
  TIDELINE_CUDA(cuStreamWaitEvent, stream(), static_cast<Event&>(event).handle(), 0);
}

std::unique_ptr<backend::Timestamp> Queue::timestamp() {
  const CurrentContext current(context_->handle());
  auto timestamp = std::make_unique<Timestamp>(context_);
  TIDELINE_CUDA(cuEventRecord, timestamp->handle(), stream());
  return timestamp;
}

void Queue::quiesce() noexcept {
  launcher_.await_hand_offs();
  const CurrentContext current(context_->handle());
  TIDELINE_CUDA_RELEASE(cuStreamSynchronize, stream_.get());
}

void Queue::with_native(const std::function<void(void*)>& function) {
  const CurrentContext current(context_->handle());
  function(stream());
}

}  // namespace tideline::cuda
