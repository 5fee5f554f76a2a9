#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <utility>

#include <tideline/deadline.h>

#include "base/threading/thread.h"

namespace tideline {

/// A thread that sleeps until its owner has work for it, and ends at `stop`. The owner's mutex
/// guards both the work and this object. Declare it after every member that the thread uses.
class ServiceThread {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// `loop` is the thread's body. It must call `wait`, and return once `wait` returns false.
  ServiceThread(const char* name, std::mutex& mutex, std::function<void()> loop)
      : name_(name), mutex_(mutex), loop_(std::move(loop)) {}
  ~ServiceThread() { stop(); }

  /// Starts the thread if it is not running. If the system refuses, this throws `kUnavailable`, and
  /// may be called again. The mutex must be held.
  void start() {
    if (!thread_) thread_ = Thread(name_, loop_);
  }

  /// Makes `wait` check its condition again.
  void wake() { woken_.notify_one(); }

  /// For the thread: sleeps until `has_work()` holds or `deadline` passes. Returns false if the
  /// thread is to end.
  template <class Predicate>
  bool wait(Lock& lock, Predicate has_work, Deadline deadline = kNoDeadline) {
    const auto is_woken = [&] { return is_stopped_ || has_work(); };
    if (deadline == kNoDeadline) {
      woken_.wait(lock, is_woken);  // `wait_until` would overflow in converting between clocks.
    } else {
      woken_.wait_until(lock, deadline, is_woken);
    }
    return !is_stopped_;
  }

  /// The mutex must be held.
  bool is_stopped() const { return is_stopped_; }

  /// Ends the thread and waits for it. `interrupt` must wake the thread from any sleep other than
  /// `wait`. The mutex must not be held.
  void stop(const std::function<void()>& interrupt = nullptr) {
    {
      const std::lock_guard lock(mutex_);
      is_stopped_ = true;
    }
    wake();
    if (interrupt) interrupt();
    thread_.join();
  }

 private:
  const char* const name_;
  std::mutex& mutex_;
  const std::function<void()> loop_;
  std::condition_variable woken_;
  bool is_stopped_ = false;
  Thread thread_;
};

}  // namespace tideline
