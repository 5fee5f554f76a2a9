#include "scheduler/splitting/partial_pool.h"

#include <cstdint>
#include <utility>

#include "base/arithmetic.h"
#include "base/threading/cache_line.h"

namespace tideline::scheduler {
namespace {

constexpr std::size_t kMostBytesOfSlice = 256;
constexpr std::size_t kSlicesOfSlab = 32;
constexpr std::size_t kMostSlabs = 256;

}  // namespace

detail::View PartialPool::take(BufferContext& context, const Request& request) {
  const auto create = [&](std::size_t size, bool is_slab) {
    auto buffer = BufferState::create(context, {.size = size,
                                                .alignment = request.reducer.size,
                                                .zero = request.reducer.identity(),
                                                .is_slab = is_slab});
    buffer->set_name(request.name);
    return buffer;
  };
  const auto view_at = [&](std::shared_ptr<BufferState> buffer, std::size_t offset) {
    return detail::View{std::move(buffer), linear(offset, request.bytes),
                        static_cast<std::uint32_t>(request.reducer.size)};
  };

  Slab full;  // It is freed after the lock.
  const std::lock_guard lock(mutex_);
  if (request.bytes == 0 || request.bytes > kMostBytesOfSlice ||
      (slabs_.size() == kMostSlabs && !slabs_.contains(request)))
    return view_at(create(request.bytes, /*is_slab=*/false), 0);
  // Tasks on the host accumulate side by side, so no two slices share a cache line.
  const std::size_t stride = round_up(request.bytes, kCacheLine);
  Slab& slab = slabs_[request];
  if (!slab.buffer || slab.used_bytes == slab.buffer->size())
    full = std::exchange(slab, {create(kSlicesOfSlab * stride, /*is_slab=*/true)});
  return view_at(slab.buffer, std::exchange(slab.used_bytes, slab.used_bytes + stride));
}

void PartialPool::clear() {
  decltype(slabs_) dropped;  // They are freed after the lock.
  const std::lock_guard lock(mutex_);
  dropped.swap(slabs_);
}

}  // namespace tideline::scheduler
