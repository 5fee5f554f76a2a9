#include "base/threading/worker_threads.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/logging.h"

namespace tideline {

void WorkerThreads::start(std::function<void()> body) {
  std::list<Thread> added(1);
  // The lock keeps the thread from retiring before it is in the list.
  const std::lock_guard lock(mutex_);
  added.front() = Thread(
      name_,
      [this, body = std::move(body), self = added.begin()] {
        body();
        retire(self);
      },
      Thread::Stack::kWorker);
  running_.splice(running_.end(), added);
}

bool WorkerThreads::try_start(std::function<void()> body) noexcept {
  try {
    start(std::move(body));
    return true;
  } catch (const std::exception& error) {
    if (!has_warned_.test_and_set())
      log(LogLevel::kWarning, "tasks run on fewer threads than they could use: {}", error.what());
    return false;
  }
}

bool WorkerThreads::has_current() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(running_, &Thread::is_current);
}

void WorkerThreads::retire(std::list<Thread>::iterator self) {
  Thread previous;  // Declared first, so that it is joined after the lock is released.
  const std::lock_guard lock(mutex_);
  previous = std::exchange(last_ended_, std::move(*self));
  running_.erase(self);
  if (running_.empty()) all_ended_.notify_all();
}

void WorkerThreads::join() noexcept {
  Thread last;  // Declared first, so that it is joined after the lock is released.
  std::unique_lock lock(mutex_);
  all_ended_.wait(lock, [&] { return running_.empty(); });
  last = std::move(last_ended_);
}

}  // namespace tideline
