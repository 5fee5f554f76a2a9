#pragma once

#include <cstddef>

namespace tideline::scheduler {

/// Each thread caches freed blocks of every size up to this one.
inline constexpr std::size_t kLargestKeptOp = 1024;

/// Memory for ops, which one thread allocates and another frees. That is the slow case of malloc.
void* allocate_op_memory(std::size_t bytes);

/// `bytes` must take as many cache lines as the block's size does, or both exceed `kLargestKeptOp`.
void free_op_memory(void* block, std::size_t bytes) noexcept;

/// Frees the memory that no op uses, except for the blocks in other threads' caches.
void trim_op_memory();

/// For an op's own containers, which are also allocated and freed on different threads.
template <class T>
struct OpAllocator {
  T* allocate(std::size_t count) { return static_cast<T*>(allocate_op_memory(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept {
    free_op_memory(block, count * sizeof(T));
  }
};

}  // namespace tideline::scheduler
