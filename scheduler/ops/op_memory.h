#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "base/threading/cache_line.h"

namespace tideline::scheduler {

/// Each thread caches freed blocks of every size up to this one.
inline constexpr std::size_t kLargestKeptOp = 1024;

/// A thread's free blocks of one size. Only for the two functions below.
struct BlockCache {
  static constexpr std::size_t kBatch = 32;
  using BySize = std::array<BlockCache, kLargestKeptOp / kCacheLine>;

  /// Null if the size is too large, or the calling thread has no caches now.
  static BlockCache* find(std::size_t bytes) {
    return bytes <= kLargestKeptOp && of_thread != nullptr ? &(*of_thread)[(bytes - 1) / kCacheLine]
                                                           : nullptr;
  }
  static void* allocate_slowly(std::size_t bytes);
  static void free_slowly(void* block, std::size_t bytes) noexcept;

  static inline constinit thread_local BySize* of_thread = nullptr;

  std::size_t count = 0;
  std::array<void*, 2 * kBatch> addresses = {};
};

/// Memory for ops, which one thread allocates and another frees. That is the slow case of malloc.
/// A block of up to `kLargestKeptOp` bytes starts a cache line. With `prefetches`, a later block
/// starts on its way from the core that has freed it.
inline void* allocate_op_memory(std::size_t bytes, bool prefetches = true) {
  BlockCache* const cache = BlockCache::find(bytes);
  if (cache == nullptr || cache->count == 0) return BlockCache::allocate_slowly(bytes);
  if (prefetches && cache->count > 2)
    prefetch_for_writing(cache->addresses[cache->count - 3], bytes);
  return cache->addresses[--cache->count];
}

/// `bytes` must take as many cache lines as the block's size does, or both exceed `kLargestKeptOp`.
inline void free_op_memory(void* block, std::size_t bytes) noexcept {
  BlockCache* const cache = BlockCache::find(bytes);
  if (cache == nullptr || cache->count == cache->addresses.size())
    return BlockCache::free_slowly(block, bytes);
  cache->addresses[cache->count++] = block;
}

/// Frees the memory that no op uses, except for the blocks in other threads' caches.
void trim_op_memory();

/// For the other state of an op or a run, which is also allocated and freed on different threads.
template <class T>
struct OpAllocator {
  using value_type = T;

  OpAllocator() = default;
  template <class Other>
  OpAllocator(const OpAllocator<Other>&) {}

  T* allocate(std::size_t count) {
    return is_kept(count) ? static_cast<T*>(allocate_op_memory(count * sizeof(T)))
                          : std::allocator<T>().allocate(count);
  }
  void deallocate(T* block, std::size_t count) noexcept {
    is_kept(count) ? free_op_memory(block, count * sizeof(T))
                   : std::allocator<T>().deallocate(block, count);
  }
  static bool is_kept(std::size_t count) { return count * sizeof(T) <= kLargestKeptOp; }

  friend bool operator==(OpAllocator, OpAllocator) { return true; }
};

template <class T>
using OpVector = std::vector<T, OpAllocator<T>>;

template <class T, class... Arguments>
std::shared_ptr<T> share_in_op_memory(Arguments&&... arguments) {
  return std::allocate_shared<T>(OpAllocator<T>(), std::forward<Arguments>(arguments)...);
}

/// The base of a class whose objects `new` puts into op memory.
struct InOpMemory {
  static void* operator new(std::size_t bytes) { return allocate_op_memory(bytes); }
  static void operator delete(void* block, std::size_t bytes) { free_op_memory(block, bytes); }
};

}  // namespace tideline::scheduler
