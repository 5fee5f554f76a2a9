#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/deadline.h>

#include "base/threading/service_thread.h"
#include "scheduler/diagnostics/wait_for_graph.h"

namespace tideline::scheduler {

class OpContext;

/// Something that the `Watchdog` polls, because no event tells when it needs attention.
class Watched {
 public:
  /// Returns whether to keep polling. Called within a `Trampoline`.
  virtual bool look(Deadline now) = 0;

  /// Turns all that it holds back by other means into links, which a survey can follow. The caller
  /// is within a `Trampoline`.
  virtual void expose() = 0;

 protected:
  ~Watched() = default;
};

/// A thread that polls what is `Watched`, every millisecond at first and then less often. It also
/// logs a long stall of its runtime, once. Thread-safe.
class Watchdog {
 public:
  /// With a `patience` of 0, no stall is logged. Throws if the thread cannot start.
  Watchdog(OpContext& context, std::chrono::milliseconds patience);
  ~Watchdog() { stop(); }

  void watch(std::weak_ptr<Watched> watched);
  /// Makes the thread poll soon, because something that it watches has changed.
  void wake();
  std::vector<std::shared_ptr<Watched>> watched();
  void stop();

  /// As `Runtime::explain`.
  std::string explain(std::size_t most_lines = WaitForGraph::kMostLines);

  /// From `look`: tasks of a piece have begun, which no timeline shows.
  void note_progress() { ++unnumbered_progress_; }

 private:
  void note_news();
  void run();
  void look_for_stall(Deadline now);

  OpContext& context_;
  const std::chrono::milliseconds patience_;

  std::uint64_t progress_ = 0;
  std::uint64_t unnumbered_progress_ = 0;
  Deadline progress_time_ = Deadline::clock::now();
  bool has_logged_ = false;

  std::mutex mutex_;
  std::vector<std::weak_ptr<Watched>> watched_;
  bool has_news_ = false;
  bool is_alert_ = false;  // The thread will poll soon, and need not be woken.
  ServiceThread thread_{"tideline-watch", mutex_, [this] { run(); }};
};

}  // namespace tideline::scheduler
