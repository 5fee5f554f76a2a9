#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/threading/spin_lock.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

class ExternalUses;

/// Keeps wrapped memory current at each point where the caller learns that a task has ended.
///
/// At such a point it makes a *publication*: an op that writes back the bytes whose writers have
/// all ended, and then forgets the other copies of those that no op uses, since the caller may
/// change them. It does not track which tasks precede the one that was seen. Those have all ended,
/// so it is enough to cover every task that has. Publications run in order, and wait only for
/// transfers. Thread-safe.
class Publisher {
 public:
  /// Gets what the publication failed with, or null.
  using Callback = std::function<void(const std::exception_ptr&)>;

  explicit Publisher(Scheduler& scheduler) : scheduler_(scheduler) {}

  /// `observe` finds only a publisher that is open.
  void open();
  void close();

  /// If this is false, no publisher has anything to do.
  static bool has_work() { return unpublished.load() != 0; }

  /// The caller has seen a task of `scheduler`, which may be gone, end. Returns a publication that
  /// the caller must see end too, or null.
  static OpRef observe(const Scheduler* scheduler) {
    return has_work() ? find_and_publish(scheduler) : OpRef();
  }

  /// For a task that is about to raise the user's signals. Returns false if there is nothing to
  /// wait for; otherwise it calls `then` after a publication. The caller must be within a
  /// `Trampoline`.
  bool publish_before(const Callback& then) { return static_cast<bool>(publish(then)); }

  /// Whether any wrapped buffer depends on it.
  bool has_buffers() const { return buffers_.load(std::memory_order_relaxed) != 0; }
  void attach() { ++buffers_; }
  void detach(ExternalUses& buffer);

  void add_due(std::shared_ptr<ExternalUses> buffer);

 private:
  class Publication;

  static OpRef find_and_publish(const Scheduler* scheduler);
  OpRef publish(const Callback& then);

  /// The buffers that are due and the publications that are pending, in all schedulers. A task's
  /// handle may outlive its scheduler, so a wait looks here first.
  static inline constinit std::atomic<std::size_t> unpublished{0};

  Scheduler& scheduler_;
  std::atomic<std::size_t> buffers_{0};
  std::mutex mutex_;  // Taken before any lock of a buffer.
  OpRef last_;
  SpinLock due_lock_;  // No other lock is taken under it.
  std::vector<std::shared_ptr<ExternalUses>> due_;
};

}  // namespace tideline::scheduler
