#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <optional>

#include "base/threading/tbb_arena.h"
#include "base/threading/waiting.h"
#include "base/threading/worker_threads.h"

namespace tideline::cpu {

/// A `TbbArena` and the threads that serve it. One thread starts at once, so enqueued work runs
/// even if the system refuses all other threads. Thread-safe.
class ArenaThreads {
 public:
  /// There will be at most `limit` threads, each with `observer` as its `SleepObserver`. Throws if
  /// the first thread cannot start.
  ArenaThreads(std::size_t limit, SleepObserver& observer);
  ~ArenaThreads() { close(); }

  /// Valid until `close`.
  TbbArena& arena() { return *arena_; }  // NOLINT(bugprone-unchecked-optional-access)

  /// Grows to `count` threads, and to at least one for each CPU, because any task may start a TBB
  /// algorithm. The caller starts at most one thread, and each new thread starts the next.
  void grow_to(std::size_t count) noexcept;

  /// How many threads have joined the arena.
  std::size_t size() const { return joined_.load(); }
  bool has_current() { return threads_.has_current(); }

  /// Ends the threads and destroys the arena. No work may be left.
  void close() noexcept;

 private:
  void start_next() noexcept;
  void serve(const std::function<void()>& on_joined);

  const std::size_t limit_;
  const std::size_t least_;
  SleepObserver& observer_;
  std::optional<TbbArena> arena_;
  std::atomic<std::size_t> wanted_{1};
  std::atomic<std::size_t> started_{1};
  std::atomic<std::size_t> joined_{0};
  WorkerThreads threads_{"tideline-worker"};
};

}  // namespace tideline::cpu
