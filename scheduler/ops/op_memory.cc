// Freed blocks go back to the allocating threads in batches, as arrays of addresses. Unlike a free
// list, those tell which blocks come next without a cache miss for each, so they can be prefetched.
//
// Blocks are cut from chunks of our own. oneTBB's allocator would keep what other threads free
// until the allocating thread next allocates, so an idle program could not give it back.

#include "scheduler/ops/op_memory.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/threading/spin_lock.h"

namespace tideline::scheduler {
namespace {

// The sanitizers see only the C library's blocks.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

constexpr std::size_t kSizes = std::tuple_size_v<BlockCache::BySize>;
constexpr std::size_t kBatch = BlockCache::kBatch;

constexpr std::size_t kChunkBytes = 64 << 10;

/// The free blocks of one size that no thread has. Thread-safe.
class alignas(kCacheLine) Depot {
 public:
  /// Gives `count` blocks of `bytes`.
  void take(void** addresses, std::size_t count, std::size_t bytes) {
    const std::lock_guard lock(lock_);
    if (free_.size() < count) add_chunk(bytes);
    std::copy(free_.end() - static_cast<std::ptrdiff_t>(count), free_.end(), addresses);
    free_.resize(free_.size() - count);
  }

  void give(void* const* addresses, std::size_t count) noexcept {
    const std::lock_guard lock(lock_);
    free_.insert(free_.end(), addresses, addresses + count);
  }

  /// Frees each chunk whose blocks are all here.
  void trim(std::size_t bytes) {
    const std::size_t per_chunk = kChunkBytes / bytes;
    const std::lock_guard lock(lock_);
    std::ranges::sort(free_);
    std::vector<void*> kept_blocks;
    std::vector<std::byte*> kept_chunks;
    std::vector<std::byte*> unused;
    for (std::byte* const chunk : chunks_) {
      const auto first = std::ranges::lower_bound(free_, static_cast<void*>(chunk));
      const auto last =
          std::lower_bound(first, free_.end(), chunk + kChunkBytes, std::less<void*>());
      const bool is_unused = static_cast<std::size_t>(last - first) == per_chunk;
      (is_unused ? unused : kept_chunks).push_back(chunk);
      if (!is_unused) kept_blocks.insert(kept_blocks.end(), first, last);
    }
    kept_blocks.reserve(kept_chunks.size() * per_chunk);
    free_.swap(kept_blocks);
    chunks_.swap(kept_chunks);
    std::ranges::for_each(unused, std::free);
  }

 private:
  void add_chunk(std::size_t bytes) {
    const std::size_t per_chunk = kChunkBytes / bytes;
    // There is room for every block, so that `give` never allocates.
    free_.reserve(std::bit_ceil((chunks_.size() + 1) * per_chunk));
    chunks_.reserve(std::bit_ceil(chunks_.size() + 1));
    auto* const chunk = static_cast<std::byte*>(std::aligned_alloc(kCacheLine, kChunkBytes));
    if (chunk == nullptr) throw std::bad_alloc();
    chunks_.push_back(chunk);
    for (std::size_t index = per_chunk; index-- != 0;) free_.push_back(chunk + index * bytes);
  }

  SpinLock lock_;
  std::vector<void*> free_;
  std::vector<std::byte*> chunks_;
};

/// Never destroyed, as a runtime may be a static object.
Depot& depot_for(std::size_t lines) {
  static auto* const depots = new std::array<Depot, kSizes>;
  return (*depots)[lines - 1];
}

void give_back(BlockCache::BySize& caches) noexcept {
  for (std::size_t lines = 1; lines <= kSizes; ++lines) {
    BlockCache& cache = caches[lines - 1];
    depot_for(lines).give(cache.addresses.data(), std::exchange(cache.count, 0));
  }
}

/// Gives the calling thread its caches at the first call. Returns null while the thread ends.
BlockCache* own_cache(std::size_t bytes) {
  struct Owner {
    Owner() { BlockCache::of_thread = &caches; }
    ~Owner() { give_back(*std::exchange(BlockCache::of_thread, nullptr)); }

    BlockCache::BySize caches;
  };
  static constinit thread_local bool has_begun = false;
  if (!std::exchange(has_begun, true)) thread_local Owner owner;
  return BlockCache::find(bytes);
}

}  // namespace

void* BlockCache::allocate_slowly(std::size_t bytes) {
  if (bytes > kLargestKeptOp) return ::operator new(bytes);
  if (kSanitized) return ::operator new(bytes, std::align_val_t{kCacheLine});
  const std::size_t lines = divide_up(bytes, kCacheLine);
  if (BlockCache* const cache = own_cache(bytes)) {
    depot_for(lines).take(cache->addresses.data(), kBatch, lines * kCacheLine);
    cache->count = kBatch - 1;
    return cache->addresses[cache->count];
  }
  void* block = nullptr;
  depot_for(lines).take(&block, 1, lines * kCacheLine);
  return block;
}

void BlockCache::free_slowly(void* block, std::size_t bytes) noexcept {
  if (bytes > kLargestKeptOp) return ::operator delete(block);
  if (kSanitized) return ::operator delete(block, std::align_val_t{kCacheLine});
  Depot& depot = depot_for(divide_up(bytes, kCacheLine));
  BlockCache* const cache = own_cache(bytes);
  if (cache == nullptr) return depot.give(&block, 1);
  if (cache->count == cache->addresses.size())
    depot.give(&cache->addresses[cache->count -= kBatch], kBatch);
  cache->addresses[cache->count++] = block;
}

void trim_op_memory() {
  if (BlockCache::of_thread != nullptr) give_back(*BlockCache::of_thread);
  for (std::size_t lines = 1; lines <= kSizes; ++lines) depot_for(lines).trim(lines * kCacheLine);
}

}  // namespace tideline::scheduler
