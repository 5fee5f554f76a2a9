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

/// Keeps the books of another allocator. It refuses a wrong call before that one sees it, so every
/// allocator gives the same errors, a user's too. Thread-safe.
class TrackingAllocator final : public Allocator {
 public:
  struct Options {
    std::string owner = {};  ///< For messages.
    std::size_t limit = 0;   ///< On the live bytes of device memory; 0 is none.
    bool is_timed = false;
  };

  struct Totals {
    std::array<std::size_t, 3> live = {};  ///< By `MemoryKind`, as is the next.
    std::array<std::size_t, 3> peak = {};
    std::uint64_t allocations = 0;
    std::uint64_t frees = 0;
    std::chrono::nanoseconds time = {};
  };

  TrackingAllocator(std::shared_ptr<Allocator> inner, Options options);
  /// Frees what is still live.
  ~TrackingAllocator() override;

  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override;
  void deallocate(void* block) override { release(block); }
  void trim() override { inner_->trim(); }
  void trim_kind(MemoryKind kind) override { inner_->trim_kind(kind); }
  std::size_t largest_free_block(MemoryKind kind) const override {
    return inner_->largest_free_block(kind);
  }

  /// As `deallocate`, and tells what the block was.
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
  Blocks::node_type spare_;  // So that a free and the next allocation cost no `malloc`.
  Totals totals_;
  std::size_t reserved_ = 0;  // Towards the limit: live, or in a call of `inner_`.
};

/// The figures of a device whose allocator has the books `top`, and its driver `driver`.
MemoryStatistics statistics_of(const TrackingAllocator& top, const TrackingAllocator& driver);

}  // namespace tideline
