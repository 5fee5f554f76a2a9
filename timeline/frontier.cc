#include "timeline/frontier.h"

#include <algorithm>
#include <atomic>

namespace tideline {

QueueId next_queue_id() {
  static std::atomic<std::uint64_t> next{0};
  return QueueId{next.fetch_add(1, std::memory_order_relaxed)};  // Only uniqueness matters.
}

bool Frontier::covers(QueueId queue, std::uint64_t value) const {
  const auto entry = std::ranges::lower_bound(entries_, queue, {}, &Entry::queue);
  return entry != entries_.end() && entry->queue == queue && entry->value >= value;
}

void Frontier::advance(QueueId queue, std::uint64_t value) {
  const auto entry = std::ranges::lower_bound(entries_, queue, {}, &Entry::queue);
  if (entry != entries_.end() && entry->queue == queue) {
    entry->value = std::max(entry->value, value);
    return;
  }
  entries_.insert(entry, {queue, value});
  if (entries_.size() > kMaxEntries) entries_.erase(entries_.begin());
}

void Frontier::merge(const Frontier& other) {
  // Both are sorted, and soon know the same queues.
  std::size_t next = 0;
  for (const Entry& entry : other.entries_) {
    while (next < entries_.size() && entries_[next].queue < entry.queue) ++next;
    if (next < entries_.size() && entries_[next].queue == entry.queue) {
      entries_[next].value = std::max(entries_[next].value, entry.value);
    } else {
      advance(entry.queue, entry.value);
      next = 0;
    }
  }
}

}  // namespace tideline
