#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace tideline {

/// A oneTBB arena whose slots are all reserved for threads that call `serve`. Every call into TBB's
/// scheduler is behind this class. Thread-safe.
///
/// The arena uses none of TBB's own workers, because they belong to the whole process. The
/// application sets their number and their stacks, and may block them all; a child of `fork` has
/// none; and TBB ends the process if one of them cannot start another.
class TbbArena {
 public:
  /// Reserves a slot for each of `threads` callers of `serve`.
  explicit TbbArena(std::size_t threads);
  ~TbbArena();

  /// Runs the arena's tasks on the calling thread until `stop_serving`. It calls `on_joined` first,
  /// and can throw only before that call. A thread must have joined before any work is enqueued.
  void serve(const std::function<void()>& on_joined);

  /// Makes all present and future calls of `serve` return. No work may be left.
  void stop_serving();

  /// The task gets its own TBB context, so cancelling the context affects no other task.
  void enqueue(std::function<void()> task);

  /// Resets the TBB context of the calling thread's task, if that context was cancelled. Call it
  /// before user code, whose TBB algorithms would otherwise be skipped.
  static void clear_cancellation() noexcept;

  /// Calls `body(first, last)` for parts of the range from 0 to `count`, and waits for them.
  void parallel_for(std::size_t count, const std::function<void(std::size_t, std::size_t)>& body);

 private:
  struct Tbb;
  std::unique_ptr<Tbb> tbb_;
};

}  // namespace tideline
