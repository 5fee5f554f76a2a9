// Freed blocks go back to the allocating threads in batches, as arrays of addresses. Unlike a free
// list, those tell which blocks come next without a cache miss for each, so they can be prefetched.

#include "scheduler/op_memory.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <new>

#include <oneapi/tbb/scalable_allocator.h>

#include "base/arithmetic.h"
#include "base/spin_lock.h"
#include "base/threads.h"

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

template <std::size_t kCapacity>
struct Blocks {
  std::size_t count = 0;
  std::array<void*, kCapacity> addresses = {};

  /// Moves a batch to `other`, if there is one and `other` has room.
  template <std::size_t kOther>
  bool give_batch(Blocks<kOther>& other) {
    if (count < kBatch || other.count + kBatch > kOther) return false;
    count -= kBatch;
    std::copy_n(&addresses[count], kBatch, &other.addresses[other.count]);
    other.count += kBatch;
    return true;
  }
};

using Shelf = Blocks<2 * kBatch>;

/// Between the threads. Nobody waits for its lock, as TBB's allocator is there to fall back on.
struct alignas(kCacheLine) Depot {
  SpinLock lock;
  Blocks<4096> blocks;
};

constinit std::array<Depot, kSizes> depots;
constinit thread_local bool shelves_are_gone = false;

/// A thread's blocks, by size.
struct Shelves : std::array<Shelf, kSizes> {
  ~Shelves() {
    shelves_are_gone = true;
    for (Shelf& shelf : *this) std::for_each_n(shelf.addresses.begin(), shelf.count, scalable_free);
  }
};

/// Null if such a block is not kept.
Shelf* shelf_for(std::size_t lines) {
  if (lines > kSizes || shelves_are_gone) return nullptr;
  thread_local Shelves shelves;
  return &shelves[lines - 1];
}

[[gnu::noinline]] void make_room(Shelf& shelf, Depot& depot) {
  if (const std::unique_lock lock(depot.lock, std::try_to_lock);
      lock && shelf.give_batch(depot.blocks))
    return;
  shelf.count -= kBatch;
  std::for_each_n(&shelf.addresses[shelf.count], kBatch, scalable_free);
}

/// A whole batch, so that the depot is not asked for each block.
[[gnu::noinline]] void restock(Shelf& shelf, std::size_t lines) {
  Depot& depot = depots[lines - 1];
  if (const std::unique_lock lock(depot.lock, std::try_to_lock);
      lock && depot.blocks.give_batch(shelf))
    return;
  while (shelf.count < kBatch) {
    void* const block = scalable_malloc(lines * kCacheLine);
    if (block == nullptr) throw std::bad_alloc();
    shelf.addresses[shelf.count++] = block;
  }
}

void* take_block(std::size_t lines) {
  const std::size_t bytes = lines * kCacheLine;
  Shelf* const shelf = shelf_for(lines);
  if (shelf == nullptr) return scalable_malloc(bytes);
  if (shelf->count == 0) restock(*shelf, lines);
  if (shelf->count > 2) prefetch_for_writing(shelf->addresses[shelf->count - 3], bytes);
  return shelf->addresses[--shelf->count];
}

}  // namespace

void* allocate_op_memory(std::size_t bytes) {
  void* const block = kSanitized ? std::malloc(bytes) : take_block(divide_up(bytes, kCacheLine));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void free_op_memory(void* block, std::size_t bytes) noexcept {
  if (kSanitized) return std::free(block);
  const std::size_t lines = divide_up(bytes, kCacheLine);
  Shelf* const shelf = shelf_for(lines);
  if (shelf == nullptr) return scalable_free(block);
  if (shelf->count == shelf->addresses.size()) make_room(*shelf, depots[lines - 1]);
  shelf->addresses[shelf->count++] = block;
}

}  // namespace tideline::scheduler
