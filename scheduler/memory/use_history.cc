#include "scheduler/memory/use_history.h"

#include <algorithm>

namespace tideline::scheduler {

void UseHistory::note_use(std::span<Instance* const> instances) {
  for (Instance* const instance : instances) {
    ++now_;
    Instance::Bookkeeping& books = instance->books;
    if (books.last_use == 0 && !evicted_.empty()) {
      if (const auto entry = evicted_.extract({books.directory, instance->region().offset})) {
        books.last_use = entry.mapped().last_use;
        period_ = now_ - books.last_use;
        period_seen_at_ = now_;
      }
    }
    // A long interval fades slowly, since a few uses in a row may come between two long ones.
    if (books.last_use != 0)
      books.interval = std::max(now_ - books.last_use, books.interval - books.interval / 8 - 1);
    books.last_use = now_;
  }
}

void UseHistory::note_eviction(const Instance& instance) {
  constexpr std::size_t kMostRemembered = 8192;
  if (instance.books.last_use == 0) return;
  const auto& [key, last_use] = by_time_.emplace_back(
      Key{instance.books.directory, instance.region().offset}, instance.books.last_use);
  evicted_[key] = {last_use, instance.region(), instance.books.growths};
  if (by_time_.size() <= kMostRemembered) return;
  const auto oldest = evicted_.find(by_time_.front().first);
  if (oldest != evicted_.end() && oldest->second.last_use == by_time_.front().second)
    evicted_.erase(oldest);
  by_time_.pop_front();
}

const UseHistory::Evicted* UseHistory::find_evicted(const CoherenceDirectory& directory,
                                                    std::size_t offset) const {
  const auto entry = evicted_.find({&directory, offset});
  return entry != evicted_.end() ? &entry->second : nullptr;
}

std::int64_t UseHistory::interval_of(const Instance& instance) const {
  const bool is_in_loop = now_ - period_seen_at_ <= 2 * period_;
  return instance.books.interval == 0 && is_in_loop ? period_ : instance.books.interval;
}

}  // namespace tideline::scheduler
