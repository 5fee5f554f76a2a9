#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <tideline/allocator.h>

#include "base/threading/spin_lock.h"

namespace tideline {

/// Wraps another allocator, records its live blocks, and counts them. It rejects a wrong call
/// before the inner allocator sees it, so all allocators give the same errors, a user's too.
/// Thread-safe.
class TrackingAllocator final : public Allocator {
 public:
  struct Options {
    std::string owner = {};  ///< The device's name, for messages.
    std::size_t limit = 0;   ///< The most live bytes of device memory; 0 is no limit.
    bool is_timed = false;
  };

  struct Totals {
    std::array<std::size_t, 3> live = {};  ///< Indexed by `MemoryKind`, as is `peak`.
    std::array<std::size_t, 3> peak = {};
    std::uint64_t allocations = 0;
    std::uint64_t frees = 0;
    std::chrono::nanoseconds time = {};
  };

  TrackingAllocator(std::shared_ptr<Allocator> inner, Options options);
  /// Frees the blocks that are still live.
  ~TrackingAllocator() override;

  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override;
  void deallocate(void* block) override { release(block); }
  void trim() override { inner_->trim(); }
  void trim_kind(MemoryKind kind) override { inner_->trim_kind(kind); }
  std::size_t largest_free_block(MemoryKind kind) const override {
    return inner_->largest_free_block(kind);
  }

  /// Like `deallocate`, and returns the description of the block.
  BlockInfo release(void* block);

  /// The live block that `pointer` points into.
  std::optional<BlockInfo> find(const void* pointer) const;
  Totals totals() const;

 private:
  using Blocks = std::map<std::uintptr_t, BlockInfo>;

  void* take(std::size_t bytes, std::size_t alignment, MemoryKind kind);
  void reserve(std::size_t bytes);
  void unreserve(std::size_t bytes);
  template <class Call>
  void timed(Call call);

  const std::shared_ptr<Allocator> inner_;
  const Options options_;

  mutable SpinLock lock_;
  Blocks blocks_;
  // A map node for reuse, so that a free and the next allocation cost no `malloc`.
  Blocks::node_type spare_;
  Totals totals_;
  // Bytes that count towards the limit: those that are live, and those in a call of `inner_`.
  std::size_t reserved_ = 0;
};

/// A device's statistics, from the trackers around its allocator (`top`) and around its driver.
MemoryStatistics statistics_of(const TrackingAllocator& top, const TrackingAllocator& driver);

}  // namespace tideline
