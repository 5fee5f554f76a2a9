#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

#include <pthread.h>

#include "base/threading/thread_start_scope.h"

namespace tideline {

/// The class of all threads of the core library. A thread starts within a `ThreadStartScope`, and
/// may run on all of the process's CPUs. A process that the thread forks has its signals unblocked
/// again.
class Thread {
 public:
  enum class Stack {
    kService,  ///< As large as the main thread's stack limit.
    kWorker,   ///< Twice as large, for a thread that runs tasks.
  };

  Thread() = default;
  /// Throws `kUnavailable` if the system refuses. `name` is a literal of at most 15 characters.
  Thread(const char* name, std::function<void()> body, Stack stack = Stack::kService);
  Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, std::nullopt)) {}
  Thread& operator=(Thread other) noexcept {
    handle_.swap(other.handle_);
    return *this;
  }
  ~Thread() { join(); }

  /// Whether the thread was started, and has been neither joined nor detached.
  explicit operator bool() const { return handle_.has_value(); }
  bool is_current() const { return handle_ && pthread_equal(*handle_, pthread_self()) != 0; }

  /// Both do nothing if there is no thread. A thread must not join itself.
  void join() noexcept;
  void detach() noexcept;

 private:
  std::optional<pthread_t> handle_;
};

/// The main thread's stack limit in bytes, which is half of a worker's stack. An unlimited stack
/// counts as 256 MiB, and a limit below 2 MiB as 2 MiB.
std::size_t main_stack_limit();

}  // namespace tideline
