#include <algorithm>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include <tideline/allocator.h>

#include "allocators/request.h"
#include "base/arithmetic.h"
#include "base/errors.h"

namespace tideline {
namespace {

class ArenaAllocator final : public Allocator {
 public:
  ArenaAllocator(std::shared_ptr<Allocator> upstream, std::size_t capacity)
      : upstream_(std::move(upstream)),
        others_(make_pool_allocator(upstream_)),
        capacity_(capacity) {}

  ~ArenaAllocator() override {
    if (base_ != 0) upstream_->deallocate(reinterpret_cast<void*>(base_));
  }

  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override {
    if (kind != MemoryKind::kDevice) return others_->allocate(bytes, alignment, kind);
    check_request(bytes, alignment);
    const std::lock_guard lock(mutex_);
    if (base_ == 0)
      base_ = reinterpret_cast<std::uintptr_t>(upstream_->allocate(capacity_, kAlignment, kind));
    const std::uintptr_t begin = round_up(top(), alignment);
    const std::uintptr_t end = begin + std::max<std::size_t>(bytes, 1);
    if (end > base_ + capacity_) {
      raise(ErrorCode::kOutOfMemory,
            "an arena of {} bytes has {} left at its top, and {} are needed", capacity_,
            base_ + capacity_ - top(), bytes);
    }
    stack_.push_back({begin, end});
    return reinterpret_cast<void*>(begin);
  }

  void deallocate(void* block) override {
    const auto address = reinterpret_cast<std::uintptr_t>(block);
    std::unique_lock lock(mutex_);
    const auto entry = std::ranges::lower_bound(stack_, address, {}, &Entry::begin);
    if (entry == stack_.end() || entry->begin != address || !entry->is_live) {
      lock.unlock();
      return others_->deallocate(block);
    }
    entry->is_live = false;
    while (!stack_.empty() && !stack_.back().is_live) stack_.pop_back();
  }

  void trim() override {
    others_->trim();
    std::unique_lock lock(mutex_);
    if (base_ == 0 || !stack_.empty()) return;
    const std::uintptr_t unused = std::exchange(base_, 0);
    lock.unlock();  // A driver may wait for the device.
    upstream_->deallocate(reinterpret_cast<void*>(unused));
  }

  // Keeps the arena's own block, because the next allocation would have to take it again.
  void trim_kind(MemoryKind kind) override { others_->trim_kind(kind); }

  std::size_t largest_free_block(MemoryKind kind) const override {
    if (kind != MemoryKind::kDevice) return others_->largest_free_block(kind);
    const std::lock_guard lock(mutex_);
    return base_ != 0 ? base_ + capacity_ - top() : 0;
  }

 private:
  static constexpr std::size_t kAlignment = 256;

  struct Entry {
    std::uintptr_t begin;
    std::uintptr_t end;
    bool is_live = true;
  };

  std::uintptr_t top() const { return stack_.empty() ? base_ : stack_.back().end; }

  const std::shared_ptr<Allocator> upstream_;
  const std::shared_ptr<Allocator> others_;
  const std::size_t capacity_;

  mutable std::mutex mutex_;
  std::uintptr_t base_ = 0;
  std::vector<Entry> stack_;
};

}  // namespace

std::shared_ptr<Allocator> make_arena_allocator(std::shared_ptr<Allocator> upstream,
                                                std::size_t capacity) {
  if (!upstream) throw_invalid("an arena needs an allocator to take its memory from");
  if (capacity == 0) throw_invalid("an arena needs a capacity of at least one byte");
  return std::make_shared<ArenaAllocator>(std::move(upstream), capacity);
}

}  // namespace tideline
