#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <utility>

#include "scheduler/coherence/instance.h"

namespace tideline::scheduler {

/// Predicts an instance's next use from the intervals between its past uses, by a clock that
/// counts the uses of all instances of its device. It remembers evicted instances too, and so
/// notices a loop over more data than fits, in which the least recently used is the worst to evict.
/// Not thread-safe.
class UseHistory {
 public:
  /// One op has got `instances`.
  void note_use(std::span<Instance* const> instances);
  /// Called while the instance still has its directory.
  void note_eviction(const Instance& instance);

  /// How long it is until the instance is due. If it is overdue, or if nothing suggests another
  /// use, that is negative, and the lower the longer the instance has been unused.
  std::int64_t due_in(const Instance& instance) const {
    return instance.books.last_use + interval_of(instance) - now_;
  }
  /// Whether the instance is not yet due, or only a little overdue.
  bool is_expected(const Instance& instance) const {
    return due_in(instance) + interval_of(instance) / 2 > 0;
  }

  struct Evicted {
    std::int64_t last_use;
    Region region;
    std::uint32_t growths;
  };
  /// The instance that started at `offset`, or null. This is a hint: it may be of a former buffer.
  const Evicted* find_evicted(const CoherenceDirectory& directory, std::size_t offset) const;

 private:
  using Key = std::pair<const CoherenceDirectory*, std::size_t>;

  std::int64_t interval_of(const Instance& instance) const;

  std::int64_t now_ = 0;
  std::map<Key, Evicted> evicted_;
  std::deque<std::pair<Key, std::int64_t>> by_time_;  // With their last uses. Some are outdated.
  // The interval after which an evicted instance last came back, and when that was.
  std::int64_t period_ = 0;
  std::int64_t period_seen_at_ = 0;
};

}  // namespace tideline::scheduler
