#pragma once

#include <atomic>

namespace tideline {

/// Tells the core that this thread spins.
inline void cpu_relax() noexcept { __builtin_ia32_pause(); }

/// A one-byte lock for sections of a few instructions. Unlocking is a plain store, so the lock
/// costs half as much as a mutex. A waiter spins, then yields, then sleeps, so the holder always
/// gets a CPU.
class SpinLock {
 public:
  void lock() noexcept {
    if (locked_.exchange(true, std::memory_order_acquire)) lock_contended();
  }
  bool try_lock() noexcept { return !locked_.exchange(true, std::memory_order_acquire); }
  void unlock() noexcept { locked_.store(false, std::memory_order_release); }

 private:
  void lock_contended() noexcept;

  std::atomic<bool> locked_{false};
};

}  // namespace tideline
