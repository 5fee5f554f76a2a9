#include "base/threading/spin_lock.h"

#include <chrono>
#include <thread>

namespace tideline {

void SpinLock::lock_contended() noexcept {
  constexpr int kSpins = 64;
  constexpr int kYields = 64;
  for (int round = 0;; ++round) {
    // Reading first leaves the holder's cache line shared instead of stealing it.
    if (!locked_.load(std::memory_order_relaxed) &&
        !locked_.exchange(true, std::memory_order_acquire)) {
      return;
    }
    if (round < kSpins) {
      cpu_relax();
    } else if (round < kSpins + kYields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

}  // namespace tideline
