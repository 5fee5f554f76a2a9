#include "timeline/pending_values.h"

#include <algorithm>
#include <mutex>
#include <span>
#include <vector>

namespace tideline {

PendingValues::PendingValues(std::uint64_t last_taken) : counter_(last_taken) {
  for (Ring& ring : rings_) {
    ring.head.previous_ = ring.head.next_ = &ring.head;
    ring.head.value_ = kNone;
  }
}

std::uint64_t PendingValues::take(PendingValue& pending_value, std::size_t ring) {
  auto& [ring_lock, head] = rings_[ring];
  // Counting under the lock keeps the ring in order, and lets `reached` find each value so far.
  const std::lock_guard lock(ring_lock);
  pending_value.ring_ = static_cast<std::uint8_t>(ring);
  pending_value.previous_ = head.previous_;
  pending_value.next_ = &head;
  pending_value.previous_->next_ = head.previous_ = &pending_value;
  return pending_value.value_ = ++counter_;
}

std::uint64_t PendingValues::end(PendingValue& pending_value) {
  auto& [ring_lock, head] = rings_[pending_value.ring_];
  const std::lock_guard lock(ring_lock);
  pending_value.previous_->next_ = pending_value.next_;
  pending_value.next_->previous_ = pending_value.previous_;
  return pending_value.previous_ == &head ? pending_value.next_->value_ : 0;
}

std::uint64_t PendingValues::reached() {
  std::uint64_t value = last_taken();
  for (Ring& ring : rings_) {
    const std::lock_guard lock(ring.lock);
    if (ring.head.next_ != &ring.head) value = std::min(value, ring.head.next_->value_ - 1);
  }
  return value;
}

void PendingValues::for_each(const std::function<void(PendingValue&)>& visit) {
  std::vector<std::unique_lock<SpinLock>> locks;
  std::vector<PendingValue*> pending_values;
  for (auto& [lock, head] : std::span(rings_).first(kUsersRing)) {
    locks.emplace_back(lock);
    for (PendingValue* pending_value = head.next_; pending_value != &head;
         pending_value = pending_value->next_)
      pending_values.push_back(pending_value);
  }
  std::ranges::sort(pending_values, {}, &PendingValue::value);
  for (PendingValue* pending_value : pending_values) visit(*pending_value);
}

}  // namespace tideline
