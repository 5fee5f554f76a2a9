#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "base/waiting.h"

namespace tideline::scheduler {

/// Tells when a scheduler has nothing left to do, without counting its tasks.
///
/// Every pending op is active (all that it follows has let it go), is behind a closed gate, or
/// follows one that is. So only those two are counted, and an op that ends and releases one other
/// touches no counter at all. Whatever releases an op counts it before ceasing to count itself.
class Activity {
 public:
  /// Counts as an active op while it lives. It is for whoever holds an op back with no link or
  /// gate, and must begin while some op is pending.
  class Hold {
   public:
    explicit Hold(Activity& activity) : activity_(&activity) { activity.add_active(1); }
    Hold(Hold&& other) noexcept : activity_(std::exchange(other.activity_, nullptr)) {}
    ~Hold() {
      if (activity_ != nullptr) activity_->add_active(-1);
    }

   private:
    Activity* activity_;
  };

  void add_active(std::int64_t ops) noexcept { add(ops); }
  void add_gates(std::int64_t gates) noexcept { add(gates * kGate); }

  /// Waits until no op is active.
  bool wait_until_quiet(Deadline deadline) const {
    return changed.wait([&] { return count_.load() % kGate == 0; }, deadline);
  }

  bool is_empty() const { return count_.load() == 0; }
  bool wait_until_empty(Deadline deadline) const {
    return changed.wait([&] { return is_empty(); }, deadline);
  }

  // Only a scheduler with a bound on pending tasks counts them.

  void add_pending_task() noexcept { ++tasks_; }
  void end_pending_task() noexcept {
    if (--tasks_ <= resume_at_.load()) changed.notify();
  }

  std::size_t pending_tasks() const { return tasks_.load(); }
  bool has_room(std::size_t most) const { return tasks_.load() < most; }

  /// Waits until a quarter of `most` pending tasks have ended; but not once none can go on, as they
  /// may be waiting for the caller.
  bool wait_for_room(std::size_t most, Deadline deadline) {
    const std::size_t enough = most - 1 - most / 4;
    resume_at_.store(enough);
    return changed.wait([&] { return tasks_.load() <= enough || count_.load() % kGate == 0; },
                        deadline);
  }

 private:
  static constexpr std::int64_t kGate = std::int64_t{1} << 32;

  void add(std::int64_t amount) noexcept {
    if (amount != 0 && (count_.fetch_add(amount) + amount) % kGate == 0) changed.notify();
  }

  /// Shared by all schedulers, because one may be destroyed as soon as its count is 0.
  static inline EventCount changed;

  alignas(64) std::atomic<std::int64_t> count_{0};
  std::atomic<std::size_t> tasks_{0};
  std::atomic<std::size_t> resume_at_{0};
};

}  // namespace tideline::scheduler
