#include "devices/backends/cuda/resident/staging.h"

#include <bit>
#include <cstring>

#include "devices/backends/cuda/context/stall.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda::resident {

Staging::~Staging() {
  const CurrentContext current(context_->primary());
  blocks_.clear();
}

void Staging::send(std::span<const std::byte> bytes, CUdeviceptr to, CUstream stream) {
  const std::lock_guard lock(mutex_);
  const Block& block = idle_block(std::bit_ceil(bytes.size()));
  std::memcpy(block.memory.get(), bytes.data(), bytes.size());
  TIDELINE_CUDA(cuMemcpyHtoDAsync, to, block.memory.get(), bytes.size(), stream);
  TIDELINE_CUDA(cuEventRecord, block.sent->handle(), stream);
}

Staging::Block& Staging::idle_block(std::size_t size) {
  for (Block& block : blocks_) {
    if (block.size == size && block.sent->query()) return block;
  }
  Block block{nullptr, size, std::make_unique<Event>(context_)};
  const CurrentContext current(context_->primary());
  void* memory = nullptr;
  TIDELINE_CUDA(cuMemHostAlloc, &memory, size, CU_MEMHOSTALLOC_PORTABLE);
  block.memory.reset(memory);
  return blocks_.emplace_back(std::move(block));
}

void Staging::Free::operator()(void* memory) const {
  const Stall stall;
  TIDELINE_CUDA_RELEASE(cuMemFreeHost, memory);
}

}  // namespace tideline::cuda::resident
