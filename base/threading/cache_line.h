#pragma once

#include <atomic>
#include <cstddef>

namespace tideline {

inline constexpr std::size_t kCacheLine = 64;

/// Threads are numbered as they first ask, so that those at work pick different shards.
inline std::size_t thread_number() noexcept {
  static constinit std::atomic<std::size_t> next{0};
  thread_local const std::size_t number = next.fetch_add(1, std::memory_order_relaxed);
  return number;
}

/// Starts to take memory over from the cache of the core that wrote it last. Any address will do.
inline void prefetch_for_writing(const void* memory, std::size_t bytes) noexcept {
  for (std::size_t offset = 0; offset < bytes; offset += kCacheLine)
    asm volatile("prefetchw (%0,%1)" : : "r"(memory), "r"(offset));
}

}  // namespace tideline
