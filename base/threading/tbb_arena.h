#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace tideline {

/// A oneTBB arena whose slots are all reserved for threads that call `serve`. Every call into TBB's
/// scheduler is behind this class. Thread-safe.
///
/// The arena asks TBB for no worker, since those belong to the whole process. The application sets
/// their number and their stacks, and may block them all; a child of `fork` has none; and TBB ends
/// the process if one of them cannot start another.
class TbbArena {
 public:
  /// Has room for `threads` callers of `serve`.
  explicit TbbArena(std::size_t threads);
  ~TbbArena();

  /// Lends the calling thread to TBB's scheduler until `stop_serving`. It calls `on_joined` first,
  /// and throws only before that. Some thread must have joined before any work is given.
  void serve(const std::function<void()>& on_joined);

  /// Ends every call of `serve`, also a later one. No work may be left.
  void stop_serving();

  /// The task has a TBB context of its own, so cancelling that affects no other.
  void enqueue(std::function<void()> task);

  /// Takes back a cancellation of the context of the task that the calling thread runs, if there is
  /// one. Call it before user code, whose TBB algorithms would otherwise be skipped.
  static void clear_cancellation() noexcept;

  /// Calls `body(first, last)` for parts of the range from 0 to `count`, and waits for them.
  void parallel_for(std::size_t count, const std::function<void(std::size_t, std::size_t)>& body);

 private:
  struct Tbb;
  std::unique_ptr<Tbb> tbb_;
};

}  // namespace tideline
