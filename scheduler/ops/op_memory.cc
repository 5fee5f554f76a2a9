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
#include "base/threading/cache_line.h"
#include "base/threading/spin_lock.h"

namespace tideline::scheduler {
namespace {

// The sanitizers see only the C library's blocks.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

constexpr std::size_t kSizes = kLargestKeptOp / kCacheLine;
constexpr std::size_t kBatch = 32;

constexpr std::size_t kChunkBytes = 64 << 10;

/// A thread's free blocks of one size.
struct ThreadCache {
  std::size_t count = 0;
  std::array<void*, 2 * kBatch> addresses = {};
};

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

constinit thread_local bool caches_are_gone = false;

/// A thread's blocks, by size.
struct ThreadCaches : std::array<ThreadCache, kSizes> {
  ~ThreadCaches();

  void give_back() noexcept {
    for (std::size_t lines = 1; lines <= kSizes; ++lines) {
      ThreadCache& cache = (*this)[lines - 1];
      depot_for(lines).give(cache.addresses.data(), std::exchange(cache.count, 0));
    }
  }
};

/// Null until the thread's first use, and once its caches are gone.
constinit thread_local ThreadCaches* known_caches = nullptr;

ThreadCaches::~ThreadCaches() {
  caches_are_gone = true;
  known_caches = nullptr;
  give_back();
}

[[gnu::noinline]] ThreadCaches* make_caches() {
  if (caches_are_gone) return nullptr;
  thread_local ThreadCaches caches;
  return known_caches = &caches;
}

/// Null while the thread ends.
ThreadCaches* own_caches() { return known_caches != nullptr ? known_caches : make_caches(); }

[[gnu::noinline]] void make_room(ThreadCache& cache, std::size_t lines) {
  cache.count -= kBatch;
  depot_for(lines).give(&cache.addresses[cache.count], kBatch);
}

[[gnu::noinline]] void refill(ThreadCache& cache, std::size_t lines) {
  depot_for(lines).take(cache.addresses.data(), kBatch, lines * kCacheLine);
  cache.count = kBatch;
}

[[gnu::noinline]] void* take_one(std::size_t lines) {
  void* block = nullptr;
  depot_for(lines).take(&block, 1, lines * kCacheLine);
  return block;
}

[[gnu::noinline]] void give_one(void* block, std::size_t lines) {
  depot_for(lines).give(&block, 1);
}

}  // namespace

void* allocate_op_memory(std::size_t bytes) {
  if (bytes > kLargestKeptOp) return ::operator new(bytes);
  if (kSanitized) return ::operator new(bytes, std::align_val_t{kCacheLine});
  const std::size_t lines = divide_up(bytes, kCacheLine);
  ThreadCaches* const caches = own_caches();
  if (caches == nullptr) return take_one(lines);
  ThreadCache& cache = (*caches)[lines - 1];
  if (cache.count == 0) refill(cache, lines);
  if (cache.count > 2) prefetch_for_writing(cache.addresses[cache.count - 3], bytes);
  return cache.addresses[--cache.count];
}

void free_op_memory(void* block, std::size_t bytes) noexcept {
  if (bytes > kLargestKeptOp) return ::operator delete(block);
  if (kSanitized) return ::operator delete(block, std::align_val_t{kCacheLine});
  const std::size_t lines = divide_up(bytes, kCacheLine);
  ThreadCaches* const caches = own_caches();
  if (caches == nullptr) return give_one(block, lines);
  ThreadCache& cache = (*caches)[lines - 1];
  if (cache.count == cache.addresses.size()) make_room(cache, lines);
  cache.addresses[cache.count++] = block;
}

void trim_op_memory() {
  if (known_caches != nullptr) known_caches->give_back();
  for (std::size_t lines = 1; lines <= kSizes; ++lines) depot_for(lines).trim(lines * kCacheLine);
}

}  // namespace tideline::scheduler
