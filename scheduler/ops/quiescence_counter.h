#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "base/threading/waiting.h"

namespace tideline::scheduler {

/// Tells when a runtime has nothing left to do, without counting its tasks.
///
/// An op is *active* from when it is ready until it is retired. Every pending op is active, waits
/// for a time point, or depends on an op that does one of these. So only active ops and time point
/// waits are counted, and an op that ends and releases exactly one successor touches no counter.
/// An op counts the successors that it releases before it stops counting itself.
class QuiescenceCounter {
 public:
  /// Counts as an active op while it lives, for code that holds an op with neither an edge nor a
  /// time point wait. It must be created while some op is pending.
  class Hold {
   public:
    explicit Hold(QuiescenceCounter& quiescence) : quiescence_(&quiescence) {
      quiescence.add_active(1);
    }
    Hold(Hold&& other) noexcept : quiescence_(std::exchange(other.quiescence_, nullptr)) {}
    ~Hold() {
      if (quiescence_ != nullptr) quiescence_->add_active(-1);
    }

   private:
    QuiescenceCounter* quiescence_;
  };

  void add_active(std::int64_t ops) noexcept { add(ops); }
  void add_time_point_waits(std::int64_t waits) noexcept { add(waits * kTimePointWait); }

  /// Whether no op is active.
  bool is_quiet() const { return count_.load() % kTimePointWait == 0; }
  bool wait_until_quiet(Deadline deadline) const {
    return changed.wait([&] { return is_quiet(); }, deadline);
  }

  /// Whether no op is pending.
  bool is_empty() const { return count_.load() == 0; }
  bool wait_until_empty(Deadline deadline) const {
    return changed.wait([&] { return is_empty(); }, deadline);
  }

  /// Waits for a condition on these counts and on other state. Whoever changes that other state
  /// must call `notify`.
  template <class Predicate>
  static bool wait(Predicate ready, Deadline deadline) {
    return changed.wait(ready, deadline);
  }
  static void notify() noexcept { changed.notify(); }

 private:
  static constexpr std::int64_t kTimePointWait = std::int64_t{1} << 32;

  void add(std::int64_t amount) noexcept {
    if (amount != 0 && (count_.fetch_add(amount) + amount) % kTimePointWait == 0) changed.notify();
  }

  /// Shared by all runtimes, because a runtime may be destroyed as soon as its count is 0.
  static inline EventCount changed;

  alignas(64) std::atomic<std::int64_t> count_{0};
};

}  // namespace tideline::scheduler
