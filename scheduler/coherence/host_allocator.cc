#include "scheduler/coherence/host_allocator.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/logging.h"
#include "devices/hal/host_memory.h"

namespace tideline::scheduler {
namespace {

/// A GPU's host memory is pinned, and CUDA gains most from that. Next comes a GPU that computes
/// in that memory, as its driver may be unable to map another's. A lower rank is better.
auto rank_as_host_allocator(const std::unique_ptr<Device>& device) {
  constexpr Backend kBestFirst[] = {Backend::kCuda, Backend::kLevelZero, Backend::kCpu};
  return std::pair(std::ranges::find(kBestFirst, device->spec().backend) - kBestFirst,
                   !device->computes_in_host_memory());
}

}  // namespace

HostAllocator::HostAllocator(OpContext& context) : context_(context) {
  const Device& best = **std::ranges::min_element(context.devices(), {}, rank_as_host_allocator);
  memory_ = best.core().memory().shared_from_this();
  stall_guard_ = best.stall_guard();
  std::set<const void*> served = {best.wait_domain()};
  for (const auto& device : context.devices()) {
    if (device->spec().backend == Backend::kLevelZero &&
        served.insert(device->wait_domain()).second)
      memory_->share_host_memory_with(device->core().shared_backend());
  }
}

std::shared_ptr<std::byte> HostAllocator::allocate(std::size_t bytes, std::size_t alignment) {
  // Two buffers that share a cache line would slow down tasks that have nothing in common.
  alignment = std::max<std::size_t>(alignment, 64);
  const auto take = [&] {
    std::shared_ptr<std::byte> memory = memory_->take(bytes, alignment, MemoryKind::kHost);
    context_.tracer().sample_memory();
    return memory;
  };
  try {
    return take();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) throw;
    if (std::ranges::none_of(context_.devices(), &Device::has_own_memory)) {
      memory_->trim(MemoryKind::kHost);
      return take();
    }
    // Pinned memory may have run out, or the device that pins it may be lost. A trim might block.
    log(LogLevel::kInfo, "a buffer goes into pageable memory: {}", error.what());
    return {static_cast<std::byte*>(host_memory::allocate(bytes, alignment)),
            host_memory::deallocate};
  }
}

std::size_t HostAllocator::capacity() {
  static const auto bytes =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return bytes;
}

std::shared_ptr<std::byte> HostAllocator::reserve(std::size_t bytes, std::size_t alignment) {
  const std::size_t padded = bytes + alignment;
  void* const base = mmap(nullptr, padded, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED)
    raise(ErrorCode::kOutOfMemory, "the host cannot give addresses for {} bytes", bytes);
  return {reinterpret_cast<std::byte*>(round_up(reinterpret_cast<std::uintptr_t>(base), alignment)),
          [base, padded](std::byte*) { munmap(base, padded); }};
}

void HostAllocator::check_fit(std::size_t bytes) {
  if (bytes <= capacity()) return;
  raise(ErrorCode::kOutOfMemory, "the host cannot give {} bytes: it has {}", bytes, capacity());
}

}  // namespace tideline::scheduler
