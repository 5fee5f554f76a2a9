#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>

#include "base/threading/thread.h"

namespace tideline {

/// A set of threads with a worker's stack size. They may start and end at any time, and `join`
/// waits for all of them. Thread-safe.
class WorkerThreads {
 public:
  explicit WorkerThreads(const char* name) : name_(name) {}
  ~WorkerThreads() { join(); }

  /// Throws `kUnavailable` if the system refuses.
  void start(std::function<void()> body);
  /// Like `start`, but returns false on failure, and logs a warning the first time.
  bool try_start(std::function<void()> body) noexcept;

  /// Whether the calling thread is in the set.
  bool has_current();

  /// Waits until all threads have exited, which includes destroying their thread-local objects.
  void join() noexcept;

 private:
  void retire(std::list<Thread>::iterator self);

  const char* const name_;
  std::atomic_flag has_warned_;

  std::mutex mutex_;
  std::condition_variable all_ended_;
  std::list<Thread> running_;
  Thread last_ended_;  // Each thread that ends joins the previous one, to free that thread's stack.
};

}  // namespace tideline
