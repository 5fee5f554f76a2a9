#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/deadline.h>

#include "base/threading/service_thread.h"

namespace tideline::scheduler {

class Scheduler;

/// Work that may need a look from outside when it does not get on.
class Watched {
 public:
  /// Returns whether it wants to be looked at again. The caller is within a `Trampoline`.
  virtual bool look(Deadline now) = 0;

  /// Turns all that it holds back by other means into links, which a survey can follow. The caller
  /// is within a `Trampoline`.
  virtual void expose() = 0;

 protected:
  ~Watched() = default;
};

/// A thread that looks at what is `Watched`, every millisecond at first and then less often, and
/// that logs a long stall of its scheduler once. Thread-safe.
class Watchdog {
 public:
  /// With a `patience` of 0, no stall is logged. Throws if the thread cannot start.
  Watchdog(Scheduler& scheduler, std::chrono::milliseconds patience);
  ~Watchdog() { stop(); }

  void watch(std::weak_ptr<Watched> watched);
  /// Makes it look soon, for news at something that it watches already.
  void wake();
  std::vector<std::shared_ptr<Watched>> watched();
  void stop();

  /// From `look`: tasks have begun that take no value of a timeline.
  void note_progress() { ++unnumbered_progress_; }

 private:
  void note_news();
  void run();
  void look_for_stall(Deadline now);

  Scheduler& scheduler_;
  const std::chrono::milliseconds patience_;

  std::uint64_t progress_ = 0;
  std::uint64_t unnumbered_progress_ = 0;
  Deadline progress_time_ = Deadline::clock::now();
  bool has_logged_ = false;

  std::mutex mutex_;
  std::vector<std::weak_ptr<Watched>> watched_;
  bool has_news_ = false;
  bool is_alert_ = false;  // It will look soon, and need not be woken.
  ServiceThread thread_{"tideline-watch", mutex_, [this] { run(); }};
};

}  // namespace tideline::scheduler
