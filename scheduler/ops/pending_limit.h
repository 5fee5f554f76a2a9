#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include <tideline/deadline.h>

#include "scheduler/ops/quiescence_counter.h"

namespace tideline::scheduler {

/// Back-pressure: pauses submitters while pending work holds much memory, or while more tasks are
/// pending than the user allows. It never pauses while no op can run. If no task ends for a while,
/// it lets an eighth more in, because a running task may be waiting for its submitter. Thread-safe.
class PendingLimit {
 public:
  /// Counts some bytes as pending until its last copy is destroyed.
  using Charge = std::shared_ptr<void>;

  struct Hooks {
    /// Whether every task that has started waits for something that is not running.
    std::function<bool()> all_tasks_wait;
    /// Called when few tasks are pending again, after very many were.
    std::function<void()> on_burst_over;
  };

  /// If `max_tasks` is not 0, it takes the place of the limit on the tasks' own memory.
  PendingLimit(const QuiescenceCounter& quiescence, std::size_t max_tasks, Hooks hooks);

  /// Called before each submission, with no lock held. Only a caller who `may_pause` is paused.
  template <class MayPause>
  void wait_for_room(MayPause may_pause) {
    if (!is_tight_.load(std::memory_order_relaxed)) return;
    may_pause() ? pause() : void(--net_ends_);
  }

  /// Counts a task that takes `bytes` until `end_task`. The task keeps the result until then.
  ///
  /// Tasks are sampled, as in a heap profiler, so that submitters share no counter: about one in
  /// 256 is charged for its whole batch, and the rest get null.
  [[nodiscard]] Charge add_task(std::size_t bytes) {
    if (counts_tasks_) add(kTasks, 1);
    bytes_to_sample -= static_cast<std::int64_t>(bytes);
    return bytes_to_sample < 0 ? sample() : nullptr;
  }
  void end_task() noexcept {
    if (is_tight_.load(std::memory_order_relaxed)) ++net_ends_;
    if (counts_tasks_) remove(kTasks, 1);
  }

  /// For data that only pending work keeps. `is_allocated` is false if it has no memory yet, or
  /// only on a device. A large block counts as a part of the limit, so that several stay in flight.
  [[nodiscard]] Charge charge_data(std::size_t bytes, bool is_allocated);

  bool has_few_tasks() const { return meters_[kTaskBytes].used.load() <= kFewTaskBytes; }

 private:
  enum Quantity : std::uint8_t { kTasks, kTaskBytes, kDataBytes, kQuantities };

  /// The atomics are sequentially consistent, as an `EventCount` needs for its conditions.
  struct Meter {
    bool has_room() const { return used.load() < ceiling.load(); }
    /// Waking a submitter at this point lets it submit a batch before it pauses again.
    bool has_ample_room() const { return used.load() < ceiling.load() - ceiling.load() / 4; }

    std::size_t limit = 0;
    std::atomic<std::size_t> ceiling{0};  // The limit, and what was let in beyond it.
    std::atomic<std::size_t> used{0};
  };

  /// What the paused submitters have seen of the tasks' pace.
  struct Pace {
    std::int64_t most_net_ends = 0;
    Deadline last_end = Deadline::clock::now();
    Deadline last_change = last_end;  // The last end, or the last time that more was let in.
    Deadline next_scan = {};
    Deadline::duration recent_gap = {};  // Between ends, which is about how long tasks take.
    bool all_tasks_waited = false;
  };

  static constexpr std::size_t kFewTaskBytes = std::size_t{1} << 20;

  Charge sample();
  Charge charge(Quantity quantity, std::size_t amount);
  void add(Quantity quantity, std::size_t amount) noexcept;
  void remove(Quantity quantity, std::size_t amount) noexcept;
  bool has_room() const;
  void relax();
  void pause();
  void review(bool has_waited);
  bool is_stuck(Pace& pace, Deadline now) const;

  static inline constinit thread_local std::int64_t bytes_to_sample = 0;

  const QuiescenceCounter& quiescence_;
  const Hooks hooks_;
  const bool counts_tasks_;
  /// Whether some meter has reached its limit lately. Each `add` beyond a limit renews this hint.
  std::atomic<bool> is_tight_{false};

  alignas(64) std::array<Meter, kQuantities> meters_;
  std::atomic<bool> has_burst_{false};
  /// While `is_tight_`: the tasks that have ended, less those that tasks have submitted. So a task
  /// that only submits its own successor is no progress.
  std::atomic<std::int64_t> net_ends_{0};
  std::mutex mutex_;  // Guards the rest, and changes of the ceilings.
  std::optional<Pace> pace_;
};

}  // namespace tideline::scheduler
