#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/deadline.h>

#include "base/threading/service_thread.h"

namespace tideline::scheduler {

class OpContext;

/// Something that the `Watchdog` polls, because no event tells when it needs attention.
class Watched {
 public:
  /// Returns whether to keep polling. Called within a `Trampoline`.
  virtual bool look(Deadline now) = 0;

 protected:
  ~Watched() = default;
};

/// A thread that polls what is `Watched`, every millisecond at first and then less often. When its
/// runtime stalls, the thread breaks the cycles that exist only because of plans, and logs a long
/// stall once. Thread-safe.
class Watchdog {
 public:
  /// With a `patience` of 0, no stall is logged. Throws if the thread cannot start.
  Watchdog(OpContext& context, std::chrono::milliseconds patience);
  ~Watchdog() { stop(); }

  void watch(std::weak_ptr<Watched> watched);
  /// Makes the thread poll soon, because something that it watches has changed.
  void wake();

  void stop();

  /// From `look`: tasks of a piece have begun, which no timeline shows.
  void note_progress() { ++unnumbered_progress_; }

 private:
  std::vector<std::shared_ptr<Watched>> watched();
  void note_news();
  void run();
  void note_stall(Deadline now);
  void break_cycles(Deadline now);
  void log_stall(Deadline now);

  OpContext& context_;
  const std::chrono::milliseconds patience_;

  std::uint64_t progress_ = 0;
  std::uint64_t unnumbered_progress_ = 0;
  Deadline progress_time_ = Deadline::clock::now();
  Deadline next_cycle_search_ = {};
  bool has_logged_ = false;

  std::mutex mutex_;
  std::vector<std::weak_ptr<Watched>> watched_;
  bool has_news_ = false;
  bool is_alert_ = false;  // The thread will poll soon, and need not be woken.
  ServiceThread thread_{"tideline-watch", mutex_, [this] { run(); }};
};

}  // namespace tideline::scheduler
