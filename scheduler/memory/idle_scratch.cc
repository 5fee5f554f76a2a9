#include "scheduler/memory/idle_scratch.h"

#include <utility>

namespace tideline::scheduler {

void IdleScratch::Set::rest(IdleScratch& owner,
                            std::span<const std::shared_ptr<BufferState>> buffers) {
  // Small plans that take turns keep their addresses, and so need not update their recordings.
  constexpr std::size_t kMostBytesOfOthers = std::size_t{4} << 20;
  if (buffers.empty()) return;
  const std::lock_guard lock(owner.mutex_);
  owner_ = &owner;
  buffers_ = buffers;
  bytes_ = 0;
  for (const std::shared_ptr<BufferState>& buffer : buffers) {
    buffer->set_idle_scratch(true);
    bytes_ += buffer->size();
  }
  while (owner.bytes_ > kMostBytesOfOthers) {
    Set& oldest = *owner.with_memory_.front();
    for (const std::shared_ptr<BufferState>& buffer : oldest.buffers_)
      buffer->directory().drop_memory();
    owner.bytes_ -= oldest.bytes_;
    oldest.place_.reset();
    owner.with_memory_.pop_front();
  }
  owner.bytes_ += bytes_;
  place_ = owner.with_memory_.insert(owner.with_memory_.end(), this);
}

void IdleScratch::Set::wake() {
  IdleScratch* const owner = std::exchange(owner_, nullptr);
  if (owner == nullptr) return;
  const std::lock_guard lock(owner->mutex_);
  for (const std::shared_ptr<BufferState>& buffer : buffers_) buffer->set_idle_scratch(false);
  if (!place_) return;
  owner->bytes_ -= bytes_;
  owner->with_memory_.erase(*place_);
  place_.reset();
}

}  // namespace tideline::scheduler
