#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <exception>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tideline/allocator.h>

#include "allocators/block_index.h"
#include "allocators/request.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/threading/spin_lock.h"

namespace tideline {
namespace {

/// The unit of every size and address: what CUDA guarantees, and several cache lines.
constexpr std::size_t kGranule = 256;

unsigned tier_of(std::size_t chunk) { return static_cast<unsigned>(std::bit_width(chunk)); }

/// A pool's memory of one kind.
struct Heap {
  const MemoryKind kind;
  TieredIndex free = {};
  std::vector<Block*> chunks = {};  // The lowest block of each chunk. It owns the blocks above it.
  std::size_t reserved = 0;
  std::size_t live = 0;
  std::size_t peak_live = 0;

  /// Lets one thread at a time grow the heap. Otherwise a second thread could run out of memory
  /// while the first is adding room. Taken before the pool's lock.
  std::mutex growth = {};

  /// The size of a chunk so small that even one tiny live block may keep it from being trimmed. For
  /// device memory it follows the peak so far, which is a lower bound on any memory limit. The
  /// other kinds are plentiful, and slow to get.
  std::size_t small_chunk() const {
    constexpr std::size_t kLeast = 4 << 10;
    constexpr std::size_t kMost = 2 << 20;
    return kind == MemoryKind::kDevice ? std::clamp(peak_live / 64, kLeast, kMost) : kMost;
  }

  /// One live block keeps its whole chunk from being trimmed, so the chunk should not be far
  /// larger.
  std::size_t largest_chunk_for(std::size_t bytes) const {
    return std::max(64 * bytes, small_chunk());
  }

  /// Blocks merge only within a chunk, so a chunk that just fits its first block is of little use
  /// later. A new chunk is therefore larger, but grows the heap by at most a quarter on
  /// speculation. If the heap has plenty of room that is of no use, requests are probably growing,
  /// and doubling keeps the sum of the chunks within a few times the largest.
  std::size_t new_chunk_size(std::size_t bytes) const {
    const std::size_t scale = std::min(reserved, 4 * live);
    const bool is_outgrown = (reserved - live) / 2 >= bytes + live;
    const std::size_t preferred = std::max(
        {small_chunk(), scale / 16, std::min(3 * bytes, scale / 4), is_outgrown ? 2 * bytes : 0});
    return std::clamp(preferred, bytes, largest_chunk_for(bytes)) / kGranule * kGranule;
  }
};

class PoolAllocator final : public Allocator {
 public:
  explicit PoolAllocator(std::shared_ptr<Allocator> upstream) : upstream_(std::move(upstream)) {}

  ~PoolAllocator() override {
    for (Heap& heap : heaps_) {
      for (Block* block : heap.chunks) {
        upstream_->deallocate(block->address);
        while (block != nullptr) delete std::exchange(block, block->above);
      }
    }
  }

  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override {
    check_request(bytes, alignment);
    bytes = round_up(std::max<std::size_t>(bytes, 1), kGranule);
    alignment = std::max(alignment, kGranule);
    Heap& heap = heaps_.at(static_cast<std::size_t>(kind));

    std::unique_lock lock(lock_);
    Block* block = take(heap, bytes, alignment);
    if (block == nullptr) block = grow(heap, bytes, alignment, lock);
    heap.peak_live = std::max(heap.peak_live, heap.live += bytes);

    const auto address = reinterpret_cast<std::uintptr_t>(block->address);
    if (const std::size_t padding = round_up(address, alignment) - address; padding != 0) {
      Block* rest = split(*block, padding);
      heap.free.insert(*std::exchange(block, rest));
    }
    if (block->size > bytes) heap.free.insert(*split(*block, bytes));
    block->free = false;
    if (spare_entry_) {
      spare_entry_.key() = block->address;
      spare_entry_.mapped() = {block, &heap};
      live_.insert(std::move(spare_entry_));
    } else {
      live_.emplace(block->address, Live{block, &heap});
    }
    return block->address;
  }

  void deallocate(void* address) override {
    const std::lock_guard lock(lock_);
    const auto entry = live_.find(address);
    if (entry == live_.end()) {
      throw_invalid(
          "{} is not a live block of this allocator: it was freed already, or is another's",
          address);
    }
    auto [block, heap] = entry->second;
    spare_entry_ = live_.extract(entry);
    heap->live -= block->size;
    block->free = true;
    if (block->above != nullptr && block->above->free) {
      heap->free.erase(*block->above);
      merge_with_above(*block);
    }
    if (block->below != nullptr && block->below->free) {
      block = block->below;
      heap->free.erase(*block);
      merge_with_above(*block);
    }
    heap->free.insert(*block);
  }

  void trim() override {
    for (Heap& heap : heaps_) shrink(heap);
    upstream_->trim();
  }

  void trim_kind(MemoryKind kind) override {
    shrink(heaps_.at(static_cast<std::size_t>(kind)));
    upstream_->trim_kind(kind);
  }

  std::size_t largest_free_block(MemoryKind kind) const override {
    const std::lock_guard lock(lock_);
    return heaps_.at(static_cast<std::size_t>(kind)).free.largest();
  }

 private:
  struct Live {
    Block* block;
    Heap* heap;
  };

  /// Removes a free block for the request from the index. Returns null if there is none.
  static Block* take(Heap& heap, std::size_t bytes, std::size_t alignment) {
    const std::size_t padded = bytes + alignment - kGranule;
    Block* block = heap.free.find(padded, tier_of(heap.largest_chunk_for(bytes)));
    if (block != nullptr) heap.free.erase(*block);
    return block;
  }

  /// Returns a block from a new chunk. If the upstream allocator is out of memory, it falls back on
  /// a chunk of any size that is in use, which a trim could not free.
  Block* grow(Heap& heap, std::size_t bytes, std::size_t alignment,
              std::unique_lock<SpinLock>& lock) {
    lock.unlock();
    const std::lock_guard growing(heap.growth);
    lock.lock();
    if (Block* block = take(heap, bytes, alignment)) return block;
    const std::size_t preferred = heap.new_chunk_size(bytes);
    lock.unlock();  // A driver can take milliseconds.
    std::exception_ptr failure;
    Block* block = new_chunk(preferred, alignment, heap.kind, failure);
    if (block == nullptr && preferred != bytes)
      block = new_chunk(bytes, alignment, heap.kind, failure);
    lock.lock();
    if (block != nullptr) {
      heap.reserved += block->size;
      return heap.chunks.emplace_back(block);
    }
    block = heap.free.find(bytes + alignment - kGranule, TieredIndex::kTopTier);
    if (block == nullptr || block->is_unused_chunk()) std::rethrow_exception(failure);
    heap.free.erase(*block);
    return block;
  }

  Block* new_chunk(std::size_t size, std::size_t alignment, MemoryKind kind,
                   std::exception_ptr& failure) {
    auto block = std::make_unique<Block>(Block{.size = size, .tier = tier_of(size)});
    try {
      block->address = static_cast<std::byte*>(upstream_->allocate(size, alignment, kind));
      return block.release();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
      failure = std::current_exception();
      return nullptr;
    }
  }

  void shrink(Heap& heap) {
    std::vector<void*> unused;
    std::unique_lock lock(lock_);
    std::erase_if(heap.chunks, [&](Block* first) {
      if (!first->is_unused_chunk()) return false;
      heap.free.erase(*first);
      heap.reserved -= first->size;
      unused.push_back(first->address);
      delete first;
      return true;
    });
    lock.unlock();  // A driver may wait for the device.
    for (void* chunk : unused) upstream_->deallocate(chunk);
  }

  /// Leaves `size` bytes in `block`, and returns the rest.
  Block* split(Block& block, std::size_t size) {
    Block* rest = spare_ ? spare_.release() : new Block;
    *rest = {.address = block.address + size,
             .size = block.size - size,
             .tier = block.tier,
             .below = &block,
             .above = block.above};
    if (block.above != nullptr) block.above->below = rest;
    block.above = rest;
    block.size = size;
    return rest;
  }

  void merge_with_above(Block& block) {
    spare_.reset(block.above);
    block.size += spare_->size;
    block.above = spare_->above;
    if (block.above != nullptr) block.above->below = &block;
  }

  const std::shared_ptr<Allocator> upstream_;
  mutable SpinLock lock_;
  std::unique_ptr<Block> spare_;  // Left over from the last merge, for the next split.
  std::array<Heap, 3> heaps_{{{MemoryKind::kDevice}, {MemoryKind::kHost}, {MemoryKind::kShared}}};
  std::unordered_map<void*, Live> live_;
  decltype(live_)::node_type spare_entry_;  // Left over from the last free, for reuse.
};

}  // namespace

Allocator::~Allocator() = default;

std::shared_ptr<Allocator> make_pool_allocator(std::shared_ptr<Allocator> upstream) {
  if (!upstream) throw_invalid("a pool needs an allocator to take its chunks from");
  return std::make_shared<PoolAllocator>(std::move(upstream));
}

}  // namespace tideline
