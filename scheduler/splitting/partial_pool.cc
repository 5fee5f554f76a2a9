#include "scheduler/splitting/partial_pool.h"

#include <utility>

namespace tideline::scheduler {

PartialPool::Buffer PartialPool::take(const Reducer& reducer, std::size_t bytes, const void* place,
                                      const std::function<Buffer()>& create) {
  constexpr std::size_t kMostBytes = 256;
  constexpr std::size_t kMostBuffers = 512;
  if (bytes == 0 || bytes > kMostBytes) return create();
  const Key key = {reducer, bytes, place};
  const std::lock_guard lock(mutex_);
  const auto known = buffers_.find(key);
  if (Buffer idle = known != buffers_.end() ? find_idle(known->second) : nullptr) return idle;
  if (count_ == kMostBuffers) return create();
  Buffer made = buffers_[key].emplace_back(create());
  ++count_;
  return made;
}

/// Looks only at the first buffer, which then goes last.
PartialPool::Buffer PartialPool::find_idle(std::deque<Buffer>& buffers) {
  if (buffers.empty()) return nullptr;
  buffers.push_back(std::move(buffers.front()));
  buffers.pop_front();
  const Buffer& oldest = buffers.back();
  return oldest.use_count() == 1 && oldest->try_to_renew() ? oldest : nullptr;
}

void PartialPool::clear() {
  decltype(buffers_) dropped;  // They are freed after the lock.
  const std::lock_guard lock(mutex_);
  dropped.swap(buffers_);
  count_ = 0;
}

}  // namespace tideline::scheduler
