#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "base/threading/driver_stall_guard.h"
#include "base/threading/service_thread.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// A thread that waits for a stalled driver, so that no submitter or worker has to. The thread
/// starts with its first op. If the system refuses the thread, the caller waits after all.
/// Thread-safe.
class DeferredSubmitter {
 public:
  /// Takes over a ready op. The thread makes `blocking_call`, if there is one, whose exception
  /// fails the op. It then advances the op once `stall_guard` is open or null. Needs a
  /// `Trampoline`.
  void take(Op& op, DriverStallGuard* stall_guard, std::function<void()> blocking_call = nullptr);

  std::vector<OpRef> ops();
  bool is_idle();

  /// No op may be waiting, and none may come afterwards.
  void stop() { thread_.stop(); }

 private:
  struct Entry {
    Op* op;
    DriverStallGuard* stall_guard;
    std::function<void()> blocking_call;

    /// Returns once the op can run again.
    void wait() const;
  };

  void serve();

  std::mutex mutex_;           // No other lock is taken under it.
  std::deque<Entry> entries_;  // The first stays while it is being served.
  ServiceThread thread_{"tideline-submit", mutex_, [this] { serve(); }};
};

}  // namespace tideline::scheduler
