#include "timeline/pending_values.h"

#include <algorithm>
#include <mutex>
#include <span>
#include <vector>

namespace tideline {

PendingValues::PendingValues(std::uint64_t last_taken) : counter_(last_taken) {
  for (Shard& shard : shards_) {
    shard.head.previous_ = shard.head.next_ = &shard.head;
    shard.head.value_ = kNone;
  }
}

std::uint64_t PendingValues::take(PendingValue& pending, std::size_t shard) {
  auto& [shard_lock, head] = shards_[shard];
  // Counting under the lock keeps the shard sorted, and lets `reached` find every value taken so
  // far.
  const std::lock_guard lock(shard_lock);
  pending.shard_ = static_cast<std::uint8_t>(shard);
  pending.previous_ = head.previous_;
  pending.next_ = &head;
  pending.previous_->next_ = head.previous_ = &pending;
  return pending.value_ = ++counter_;
}

std::uint64_t PendingValues::end(PendingValue& pending) {
  auto& [shard_lock, head] = shards_[pending.shard_];
  const std::lock_guard lock(shard_lock);
  pending.previous_->next_ = pending.next_;
  pending.next_->previous_ = pending.previous_;
  return pending.previous_ == &head ? pending.next_->value_ : 0;
}

std::uint64_t PendingValues::reached() {
  std::uint64_t value = last_taken();
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.lock);
    if (shard.head.next_ != &shard.head) value = std::min(value, shard.head.next_->value_ - 1);
  }
  return value;
}

void PendingValues::for_each(const std::function<void(PendingValue&)>& visit) {
  std::vector<std::unique_lock<SpinLock>> locks;
  std::vector<PendingValue*> all;
  for (auto& [lock, head] : std::span(shards_).first(kUserShard)) {
    locks.emplace_back(lock);
    for (PendingValue* pending = head.next_; pending != &head; pending = pending->next_)
      all.push_back(pending);
  }
  std::ranges::sort(all, {}, &PendingValue::value);
  for (PendingValue* pending : all) visit(*pending);
}

}  // namespace tideline
