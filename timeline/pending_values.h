#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>

#include "base/threading/cache_line.h"
#include "base/threading/spin_lock.h"

namespace tideline {

/// A value of a `DeviceTimeline` that was taken and has not ended. It lives in the work itself.
class PendingValue {
 public:
  /// 0 until a value is taken.
  std::uint64_t value() const { return value_; }

 private:
  friend class PendingValues;
  PendingValue* previous_ = nullptr;
  PendingValue* next_ = nullptr;
  std::uint64_t value_ = 0;
  std::uint8_t shard_ = 0;
};

/// A counter, and the values taken from it that have not ended. They are kept in a ring for each
/// taking thread, so that threads share no lock; in return `reached` has to look at every ring.
/// Thread-safe.
class PendingValues {
 public:
  static constexpr std::uint64_t kNone = std::numeric_limits<std::uint64_t>::max();

  explicit PendingValues(std::uint64_t last_taken);

  std::uint64_t last_taken() const { return counter_.load(); }

  /// Gives `pending` the next value. It must stay where it is until `end`.
  std::uint64_t take(PendingValue& pending) { return take(pending, thread_number() % kUserShard); }
  /// The same, for a ticket that `for_each` is to leave out.
  std::uint64_t take_for_user(PendingValue& pending) { return take(pending, kUserShard); }

  /// Returns a bound: only values below it can have been reached by this. It is 0 unless the ticket
  /// was the oldest of its ring, and then the value of the next one there, or `kNone`.
  std::uint64_t end(PendingValue& pending);

  /// The highest value with nothing outstanding up to it.
  std::uint64_t reached();

  /// Calls `visit` for each ticket, by value. None ends meanwhile.
  void for_each(const std::function<void(PendingValue&)>& visit);

 private:
  static constexpr std::size_t kUserShard = 16;

  /// No thread holds the locks of two, except in the order of `shards_`.
  struct alignas(kCacheLine) Shard {
    SpinLock lock;
    PendingValue head;  // The others follow in order of value. Its own is `kNone`.
  };

  std::uint64_t take(PendingValue& pending, std::size_t shard);

  alignas(kCacheLine) std::atomic<std::uint64_t> counter_;
  std::array<Shard, kUserShard + 1> shards_;
};

}  // namespace tideline
