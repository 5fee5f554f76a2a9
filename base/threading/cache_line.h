#pragma once

#include <atomic>
#include <cstddef>

namespace tideline {

inline constexpr std::size_t kCacheLine = 64;

/// A number for the calling thread. Threads are numbered in the order of their first calls, so
/// threads that run together tend to pick different shards.
inline std::size_t thread_number() noexcept {
  static constinit std::atomic<std::size_t> next{0};
  thread_local const std::size_t number = next.fetch_add(1, std::memory_order_relaxed);
  return number;
}

/// Starts to move memory into this core's cache for writing. The address need not be valid.
inline void prefetch_for_writing(const void* memory, std::size_t bytes) noexcept {
  for (std::size_t offset = 0; offset < bytes; offset += kCacheLine)
    asm volatile("prefetchw (%0,%1)" : : "r"(memory), "r"(offset));
}

}  // namespace tideline
