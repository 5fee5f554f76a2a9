#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <tideline/export.h>

namespace tideline {

enum class MemoryKind {
  kDevice,  ///< The device's own memory. The host must not touch it.
  kHost,    ///< Pinned host memory, which the device can copy to and from asynchronously.
  kShared,  ///< Memory that host and device can both touch. The driver migrates it.
};

/// The source of a device's memory. An allocator needs no knowledge of queues, because Tideline
/// frees a block only when all work on it has ended. Many threads call an allocator at once.
class TIDELINE_API Allocator {
 public:
  virtual ~Allocator();

  /// `alignment` is a power of two. Throws `kOutOfMemory`, and never returns null. It may throw
  /// while it still caches memory: Tideline then calls `trim_kind` on a thread that may block, and
  /// tries again.
  virtual void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) = 0;

  /// `block` is a live result of `allocate`.
  virtual void deallocate(void* block) = 0;

  /// Releases cached memory.
  virtual void trim() {}

  /// Like `trim`, when only memory of `kind` is short.
  virtual void trim_kind(MemoryKind /*kind*/) { trim(); }

  /// The largest block that is available without a driver call. It is used only for statistics.
  virtual std::size_t largest_free_block(MemoryKind /*kind*/) const { return 0; }
};

/// The default allocator. It takes large chunks from `upstream`, splits and merges blocks within
/// them, and keeps the chunks until a trim. Small blocks stay out of much larger chunks.
TIDELINE_API std::shared_ptr<Allocator> make_pool_allocator(std::shared_ptr<Allocator> upstream);

/// An allocator that takes one block of `capacity` bytes of device memory at first use, and never
/// more. It allocates from that block like a stack: freed space is reusable once all later
/// allocations are freed too. It suits work in phases, and makes no driver call after the first.
/// Other kinds of memory come from a pool.
TIDELINE_API std::shared_ptr<Allocator> make_arena_allocator(std::shared_ptr<Allocator> upstream,
                                                             std::size_t capacity);

/// A block that an allocator gave out.
struct BlockInfo {
  void* base = nullptr;
  std::size_t size = 0;
  std::size_t alignment = 0;
  MemoryKind kind = MemoryKind::kDevice;
};

/// Bytes of one kind of memory.
struct MemoryUsage {
  std::size_t live = 0;    ///< Allocated, and not yet returned to the allocator.
  std::size_t cached = 0;  ///< Taken from the driver and not live.
  std::size_t peak = 0;    ///< The most that was ever taken from the driver at once.
  std::size_t peak_live = 0;
  std::size_t largest_free_block = 0;
};

struct MemoryStatistics {
  MemoryUsage device = {};
  MemoryUsage host = {};
  MemoryUsage shared = {};
  std::uint64_t allocations = 0;
  std::uint64_t frees = 0;
  std::uint64_t driver_calls = 0;             ///< Calls that allocated or freed memory.
  std::chrono::nanoseconds driver_time = {};  ///< Spent in those calls.
};

}  // namespace tideline
