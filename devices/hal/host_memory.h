#pragma once

#include <cstddef>
#include <span>

#include <tideline/queue.h>

/// Operations on host memory, which run on the calling thread.
namespace tideline::host_memory {

/// Throws `kOutOfMemory`.
void* allocate(std::size_t bytes, std::size_t alignment);
void deallocate(void* block) noexcept;

void copy(const StridedCopy& copy);

/// The size of `pattern` divides `bytes`.
void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern);

}  // namespace tideline::host_memory
