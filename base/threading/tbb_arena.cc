#include "base/threading/tbb_arena.h"

#include <mutex>
#include <utility>
#include <vector>

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

// These functions are null unless the program has ThreadSanitizer. The sanitizer cannot see how TBB
// orders its threads, so this file is not instrumented, and reports each hand-off through them.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tideline {
namespace {

void tsan_release(void* token) {
  if (__tsan_release != nullptr) __tsan_release(token);
}

void tsan_acquire(void* token) {
  if (__tsan_acquire != nullptr) __tsan_acquire(token);
}

using Range = tbb::blocked_range<std::size_t>;

constinit thread_local const TbbArena* served_arena = nullptr;
constinit thread_local tbb::task_group_context* task_context = nullptr;

void run_in_own_context(const std::function<void()>& task) {
  tbb::task_group_context context(tbb::task_group_context::isolated);
  tbb::task_group_context* const outer = std::exchange(task_context, &context);
  // `tbb::task_group` would be clearer, but needs a newer library than oneTBB 2021.8.
  tbb::parallel_for(Range(0, 1), [&](const Range&) { task(); }, tbb::simple_partitioner(), context);
  task_context = outer;
}

}  // namespace

struct TbbArena::Tbb {
  explicit Tbb(int slots) : arena(slots, /*reserved_for_masters=*/slots) {}

  tbb::task_arena arena;
  /// Held by the one thread that may be in the arena without serving it.
  std::mutex outside_caller;

  std::mutex mutex;
  std::vector<tbb::flow::graph*> waits;  // One for each thread in `serve`.
  bool is_stopped = false;
};

// The extra slot is for a thread that calls `parallel_for` from outside.
TbbArena::TbbArena(std::size_t threads)
    : tbb_(std::make_unique<Tbb>(static_cast<int>(threads) + 1)) {}

TbbArena::~TbbArena() = default;

void TbbArena::serve(const std::function<void()>& on_joined) {
  tbb_->arena.execute([&] {
    // A thread that waits for a flow graph runs the arena's tasks, and sleeps when there are none.
    tbb::flow::graph wait;
    {
      const std::lock_guard lock(tbb_->mutex);
      if (tbb_->is_stopped) return;
      tbb_->waits.push_back(&wait);
      wait.reserve_wait();
    }
    served_arena = this;
    on_joined();
    wait.wait_for_all();
    served_arena = nullptr;
    const std::lock_guard lock(tbb_->mutex);  // `stop_serving` may still be using the graph.
  });
}

void TbbArena::stop_serving() {
  const std::lock_guard lock(tbb_->mutex);
  tbb_->is_stopped = true;
  for (tbb::flow::graph* wait : std::exchange(tbb_->waits, {})) wait->release_wait();
}

void TbbArena::enqueue(std::function<void()> task) {
  auto owned = std::make_unique<std::function<void()>>(std::move(task));
  tsan_release(owned.get());
  tbb_->arena.enqueue([owned = std::move(owned)] {
    tsan_acquire(owned.get());
    run_in_own_context(*owned);
  });
}

void TbbArena::clear_cancellation() noexcept {
  if (task_context != nullptr && task_context->is_group_execution_cancelled())
    task_context->reset();
}

void TbbArena::parallel_for(std::size_t count,
                            const std::function<void(std::size_t, std::size_t)>& body) {
  // A second outside caller would take the slot of a thread that has not joined yet.
  std::unique_lock outside(tbb_->outside_caller, std::defer_lock);
  if (served_arena != this && !outside.try_lock()) return body(0, count);

  char start = 0;
  char end = 0;
  tsan_release(&start);
  tbb_->arena.execute([&] {
    // Isolation keeps this thread from running another launch's tasks, which would delay this
    // launch.
    tbb::this_task_arena::isolate([&] {
      tbb::parallel_for(Range(0, count), [&](const Range& part) {
        tsan_acquire(&start);
        body(part.begin(), part.end());
        tsan_release(&end);
      });
    });
  });
  tsan_acquire(&end);
}

}  // namespace tideline
