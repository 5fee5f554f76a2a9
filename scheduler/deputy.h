#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/turnstile.h"
#include "scheduler/op.h"

namespace tideline::scheduler {

/// A thread that waits for a stalled driver, so that no submitter or worker has to. It starts with
/// its first op. Thread-safe.
class Deputy {
 public:
  ~Deputy() { stop(); }

  /// Takes over an op that the caller has as a job. It calls `errand` if there is one, whose
  /// exception fails the op, and runs the op again once `turnstile` is open or null.
  void take(Op& op, Turnstile* turnstile, std::function<void()> errand = nullptr);

  std::vector<OpRef> ops();
  bool is_idle();

  /// It must have no op left, and gets none after this.
  void stop();

 private:
  struct Charge {
    Op* op;
    Turnstile* turnstile;
    std::function<void()> errand;
  };

  void serve();

  std::mutex mutex_;  // No other lock is taken under it.
  std::condition_variable op_came_;
  std::deque<Charge> charges_;  // The first stays while it is being served.
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace tideline::scheduler
