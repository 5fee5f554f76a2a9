#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>

#include "base/threading/cache_line.h"
#include "base/threading/spin_lock.h"

namespace tideline {

/// A value of a `DeviceTimeline` that was taken and has not ended. The work embeds it.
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

/// A counter, and the values taken from it that have not ended. Each thread that takes values lists
/// them in its own shard, so that threads share no lock. In return, `reached` must visit every
/// shard. Thread-safe.
class PendingValues {
 public:
  static constexpr std::uint64_t kNone = std::numeric_limits<std::uint64_t>::max();

  explicit PendingValues(std::uint64_t last_taken);

  std::uint64_t last_taken() const { return counter_.load(); }

  /// Gives `pending` the next value. The object must not move until `end`.
  std::uint64_t take(PendingValue& pending) { return take(pending, thread_number() % kUserShard); }
  /// Like `take`, for a value that `for_each` leaves out.
  std::uint64_t take_for_user(PendingValue& pending) { return take(pending, kUserShard); }

  /// Ends a value, and returns a bound: this call can have raised `reached` only to values below
  /// the bound. If the ended value was the oldest of its shard, the bound is the shard's next
  /// value, or `kNone`. Otherwise the bound is 0.
  std::uint64_t end(PendingValue& pending);

  /// The highest value up to which all values have ended.
  std::uint64_t reached();

  /// Calls `visit` for each pending value, in rising order. No value ends during the call.
  void for_each(const std::function<void(PendingValue&)>& visit);

 private:
  static constexpr std::size_t kUserShard = 16;

  /// A thread that locks several shards does so in the order of `shards_`.
  struct alignas(kCacheLine) Shard {
    SpinLock lock;
    PendingValue head;  // The sentinel of a circular list in rising order. Its value is `kNone`.
  };

  std::uint64_t take(PendingValue& pending, std::size_t shard);

  alignas(kCacheLine) std::atomic<std::uint64_t> counter_;
  std::array<Shard, kUserShard + 1> shards_;
};

}  // namespace tideline
