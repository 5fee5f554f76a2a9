#include "tests/runtime/guest/tbb_loop.h"

#include <mutex>

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

namespace tideline::test {

void tbb_loop(int steps, const std::function<void()>& body, int threads) {
  // ThreadSanitizer cannot see how TBB orders its threads, but it sees them pass a mutex.
  static std::mutex mutex;
  const auto hand_off = [] { const std::lock_guard lock(mutex); };
  const auto step = [&](int) {
    hand_off();
    body();
    hand_off();
  };
  const auto loop = [&] { tbb::parallel_for(0, steps, step, tbb::simple_partitioner()); };
  hand_off();
  threads == 0 ? loop() : tbb::task_arena(threads).execute(loop);
  hand_off();
}

}  // namespace tideline::test
