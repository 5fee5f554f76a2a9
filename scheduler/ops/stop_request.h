#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "base/threading/spin_lock.h"

namespace tideline::scheduler {

/// A cancellation of an op that has started. Such an op cannot be skipped, only asked to stop.
/// Thread-safe.
class StopRequest {
 public:
  /// Returns whether it has skipped anything.
  using Action = std::function<bool()>;

  /// Sets what a request does besides. Call it at most once.
  void set_action(Action action) {
    auto owned = std::make_unique<const Action>(std::move(action));
    const std::lock_guard lock(lock_);
    action_ = std::move(owned);
  }

  /// Returns the action for the caller to call, or null.
  const Action* make() {
    is_made_.store(true, std::memory_order_relaxed);
    const std::lock_guard lock(lock_);
    return action_.get();
  }
  bool is_made() const { return is_made_.load(std::memory_order_relaxed); }

  /// As `is_made`, for user code. Code that sees the request may leave its work half done, so the
  /// op then ends as cancelled.
  bool acknowledge() {
    if (!is_made()) return false;
    is_acknowledged_.store(true);
    return true;
  }
  bool is_acknowledged() const { return is_acknowledged_.load(); }

 private:
  std::atomic<bool> is_made_{false};
  std::atomic<bool> is_acknowledged_{false};
  SpinLock lock_;
  std::unique_ptr<const Action> action_;
};

}  // namespace tideline::scheduler
