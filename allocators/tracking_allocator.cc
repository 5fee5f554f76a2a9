#include "allocators/tracking_allocator.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

#include "allocators/request.h"
#include "base/errors.h"
#include "base/logging.h"

namespace tideline {
namespace {

std::size_t index_of(MemoryKind kind) { return static_cast<std::size_t>(kind); }

}  // namespace

TrackingAllocator::TrackingAllocator(std::shared_ptr<Allocator> inner, Options options)
    : inner_(std::move(inner)), options_(std::move(options)) {}

TrackingAllocator::~TrackingAllocator() {
  for (const auto& [address, block] : blocks_) {
    try {
      inner_->deallocate(block.base);
    } catch (...) {
      log(LogLevel::kError, "the allocator of {} refused its own block: {}", options_.owner,
          describe(std::current_exception()));
    }
  }
}

template <class Call>
void TrackingAllocator::timed(Call call) {
  if (!options_.is_timed) return call();
  const auto start = std::chrono::steady_clock::now();
  call();
  const auto time = std::chrono::steady_clock::now() - start;
  const std::lock_guard lock(lock_);
  totals_.time += time;
}

void TrackingAllocator::reserve(std::size_t bytes) {
  std::unique_lock lock(lock_);
  const std::size_t left = options_.limit - reserved_;
  if (bytes <= left) {
    reserved_ += bytes;
    return;
  }
  lock.unlock();
  raise(ErrorCode::kOutOfMemory, "{} needs {} bytes, and has {} left of its limit of {}",
        options_.owner, bytes, left, options_.limit);
}

void TrackingAllocator::unreserve(std::size_t bytes) {
  const std::lock_guard lock(lock_);
  reserved_ -= bytes;
}

void* TrackingAllocator::allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) {
  check_request(bytes, alignment);
  if (index_of(kind) >= totals_.live.size())
    throw_invalid("{} is no kind of memory", index_of(kind));
  const bool is_limited = options_.limit != 0 && kind == MemoryKind::kDevice;
  if (is_limited) reserve(bytes);
  try {
    return take(bytes, alignment, kind);
  } catch (...) {
    if (is_limited) unreserve(bytes);
    throw;
  }
}

/// Gets a block from the inner allocator, checks it, and records it.
void* TrackingAllocator::take(std::size_t bytes, std::size_t alignment, MemoryKind kind) {
  void* base = nullptr;
  timed([&] { base = inner_->allocate(std::max<std::size_t>(bytes, 1), alignment, kind); });
  const auto address = reinterpret_cast<std::uintptr_t>(base);
  if (base == nullptr) {
    raise(ErrorCode::kOutOfMemory, "the allocator of {} gave null for {} bytes", options_.owner,
          bytes);
  }
  if ((address & (alignment - 1)) != 0) {
    inner_->deallocate(base);
    throw_invalid("the allocator of {} gave {} for an alignment of {}", options_.owner, base,
                  alignment);
  }

  std::unique_lock lock(lock_);
  const BlockInfo block{base, bytes, alignment, kind};
  if (spare_) {
    spare_.key() = address;
    spare_.mapped() = block;
  }
  if (spare_ ? !blocks_.insert(std::move(spare_)).inserted
             : !blocks_.emplace(address, block).second) {
    lock.unlock();
    throw_invalid("the allocator of {} gave {} again, which is live", options_.owner, base);
  }
  ++totals_.allocations;
  std::size_t& peak = totals_.peak[index_of(kind)];
  peak = std::max(peak, totals_.live[index_of(kind)] += bytes);
  return base;
}

BlockInfo TrackingAllocator::release(void* block) {
  std::unique_lock lock(lock_);
  const auto entry = blocks_.find(reinterpret_cast<std::uintptr_t>(block));
  if (entry == blocks_.end()) {
    lock.unlock();
    if (const std::optional<BlockInfo> around = find(block)) {
      throw_invalid("{} points into the block at {} of {}, and not at its start", block,
                    around->base, options_.owner);
    }
    throw_invalid("{} is not a live block of {}: it was freed already, or is another's", block,
                  options_.owner);
  }
  const BlockInfo info = entry->second;
  spare_ = blocks_.extract(entry);
  ++totals_.frees;
  totals_.live[index_of(info.kind)] -= info.size;
  lock.unlock();
  timed([&] { inner_->deallocate(block); });
  if (options_.limit != 0 && info.kind == MemoryKind::kDevice) unreserve(info.size);
  return info;
}

std::optional<BlockInfo> TrackingAllocator::find(const void* pointer) const {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const std::lock_guard lock(lock_);
  const auto above = blocks_.upper_bound(address);
  if (above == blocks_.begin()) return std::nullopt;
  const auto& [base, block] = *std::prev(above);
  if (address != base && address - base >= block.size) return std::nullopt;
  return block;
}

TrackingAllocator::Totals TrackingAllocator::totals() const {
  const std::lock_guard lock(lock_);
  return totals_;
}

MemoryStatistics statistics_of(const TrackingAllocator& top, const TrackingAllocator& driver) {
  const TrackingAllocator::Totals out = top.totals();
  const TrackingAllocator::Totals in = driver.totals();
  const auto usage = [&](MemoryKind kind) {
    const std::size_t i = index_of(kind);
    // A user's allocator may have memory from elsewhere.
    return MemoryUsage{.live = out.live[i],
                       .cached = in.live[i] - std::min(in.live[i], out.live[i]),
                       .peak = std::max(in.peak[i], out.peak[i]),
                       .peak_live = out.peak[i],
                       .largest_free_block = top.largest_free_block(kind)};
  };
  return {.device = usage(MemoryKind::kDevice),
          .host = usage(MemoryKind::kHost),
          .shared = usage(MemoryKind::kShared),
          .allocations = out.allocations,
          .frees = out.frees,
          .driver_calls = in.allocations + in.frees,
          .driver_time = in.time};
}

}  // namespace tideline
