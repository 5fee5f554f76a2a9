#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/threading/cache_line.h"
#include "base/threading/waiting.h"

namespace tideline {

/// Keeps threads that must not wait out of a driver while it stalls.
///
/// Some calls of a driver wait for every running kernel, and hold a lock meanwhile that each launch
/// and allocation needs. Whoever makes one closes the turnstile first. Thread-safe.
class DriverStallGuard {
 public:
  /// The calling thread's way through, which it gets unless the turnstile is closed. It never
  /// waits.
  class TryShared {
   public:
    /// With no turnstile, there is nothing in the way.
    explicit TryShared(DriverStallGuard* stall_guard) noexcept {
      if (stall_guard != nullptr) enter(*stall_guard);
    }
    ~TryShared() {
      if (entered_ != nullptr) leave();
    }
    TryShared(const TryShared&) = delete;
    TryShared& operator=(const TryShared&) = delete;

    explicit operator bool() const { return !is_blocked_; }

   private:
    void enter(DriverStallGuard& stall_guard) noexcept;
    void leave() noexcept;

    DriverStallGuard* entered_ = nullptr;
    DriverStallGuard* outer_ = nullptr;
    bool is_blocked_ = false;
  };

  /// Keeps it closed while it lives. It first gives the other threads that have a pass time to
  /// leave, but not for ever: one may need a lock that the caller holds.
  class Exclusive {
   public:
    explicit Exclusive(DriverStallGuard& stall_guard);
    ~Exclusive();
    Exclusive(const Exclusive&) = delete;
    Exclusive& operator=(const Exclusive&) = delete;

   private:
    DriverStallGuard& stall_guard_;
  };

  void wait_until_open();

 private:
  struct alignas(kCacheLine) Shard {
    std::atomic<std::uint32_t> shared_holders{0};
  };

  std::atomic<std::uint32_t>& own_shard() {
    return shards_[thread_number() % shards_.size()].shared_holders;
  }

  // Sequentially consistent: each side counts itself and then looks for the other, so at least one
  // sees the other.
  std::array<Shard, 16> shards_;
  std::atomic<std::uint32_t> exclusive_holders_{0};
  EventCount changed_;
};

}  // namespace tideline
