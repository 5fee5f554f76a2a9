#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <mutex>

#include "base/threading/thread.h"

namespace tideline {

/// Threads with a worker's stack, which start and end at any time and can all be joined.
/// Thread-safe.
class WorkerThreads {
 public:
  explicit WorkerThreads(const char* name) : name_(name) {}
  ~WorkerThreads() { join(); }

  /// Throws `kUnavailable` if the system refuses.
  void start(std::function<void()> body);
  /// Returns false instead, and logs a warning the first time.
  bool try_start(std::function<void()> body) noexcept;

  /// Whether the calling thread is one of them.
  bool has_current();

  /// Waits until all have exited, and so have destroyed their thread-local objects too.
  void join() noexcept;

 private:
  void retire(std::list<Thread>::iterator self);

  const char* const name_;
  std::atomic_flag has_warned_;

  std::mutex mutex_;
  std::condition_variable all_ended_;
  std::list<Thread> running_;
  Thread last_ended_;  // Each thread that ends joins the one before, which frees that one's stack.
};

}  // namespace tideline
