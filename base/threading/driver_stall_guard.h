#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/threading/cache_line.h"
#include "base/threading/waiting.h"

namespace tideline {

/// A reader-writer guard that keeps threads which must not block out of a driver while it stalls.
///
/// Some driver calls wait for every running kernel, and meanwhile hold a driver lock that each
/// launch and allocation needs. A thread holds `Exclusive` around such a call. Thread-safe.
class DriverStallGuard {
 public:
  /// Shared access for the calling thread. It never waits: if an `Exclusive` exists, it converts to
  /// false.
  class TryShared {
   public:
    /// Always succeeds if `stall_guard` is null.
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

  /// Makes each new `TryShared` fail while this object lives. The constructor waits for other
  /// threads to release their shared access, but only up to a timeout, because such a thread may
  /// need a lock that the caller holds.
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

  // Sequentially consistent: a shared and an exclusive holder each raise their own count and then
  // read the other count, so at least one of them sees the other.
  std::array<Shard, 16> shards_;
  std::atomic<std::uint32_t> exclusive_holders_{0};
  EventCount changed_;
};

}  // namespace tideline
