#include "devices/hal/host_memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/errors.h"

namespace tideline::host_memory {

void* allocate(std::size_t bytes, std::size_t alignment) {
  void* block = nullptr;
  if (posix_memalign(&block, std::max(alignment, sizeof(void*)), bytes) != 0) {
    raise(ErrorCode::kOutOfMemory, "the host cannot give {} bytes", bytes);
  }
  return block;
}

void deallocate(void* block) noexcept { std::free(block); }

void copy(const StridedCopy& copy) {
  if (copy.width == 0) return;
  for (std::size_t row = 0; row < copy.rows; ++row) {
    std::memcpy(static_cast<std::byte*>(copy.to) + row * copy.to_pitch,
                static_cast<const std::byte*>(copy.from) + row * copy.from_pitch, copy.width);
  }
}

void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) {
  if (bytes == 0) return;
  if (std::ranges::all_of(pattern, [&](std::byte byte) { return byte == pattern[0]; })) {
    std::memset(to, static_cast<int>(pattern[0]), bytes);
    return;
  }
  // Doubles the filled part while it fits in the cache, and then repeats it.
  constexpr std::size_t kCached = 16 << 10;
  auto* first = static_cast<std::byte*>(to);
  std::memcpy(first, pattern.data(), pattern.size());
  for (std::size_t done = pattern.size(), step = done; done < bytes;) {
    const std::size_t size = std::min(step, bytes - done);
    std::memcpy(first + done, first, size);
    done += size;
    if (step < kCached) step = done;
  }
}

}  // namespace tideline::host_memory
