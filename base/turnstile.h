#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/threads.h"
#include "base/waiting.h"

namespace tideline {

/// Keeps threads that must not wait out of a driver while it stalls.
///
/// Some calls of a driver wait for every running kernel, and hold a lock meanwhile that each launch
/// and allocation needs. Whoever makes one closes the turnstile first. Thread-safe.
class Turnstile {
 public:
  /// The calling thread's way through, which it gets unless the turnstile is closed. It never
  /// waits.
  class Pass {
   public:
    /// With no turnstile, there is nothing in the way.
    explicit Pass(Turnstile* turnstile) noexcept {
      if (turnstile != nullptr) enter(*turnstile);
    }
    ~Pass() {
      if (entered_ != nullptr) leave();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    explicit operator bool() const { return !is_refused_; }

   private:
    void enter(Turnstile& turnstile) noexcept;
    void leave() noexcept;

    Turnstile* entered_ = nullptr;
    Turnstile* outer_ = nullptr;
    bool is_refused_ = false;
  };

  /// Keeps it closed while it lives. It first gives the other threads that have a pass time to
  /// leave, but not for ever: one may need a lock that the caller holds.
  class Closure {
   public:
    explicit Closure(Turnstile& turnstile);
    ~Closure();
    Closure(const Closure&) = delete;
    Closure& operator=(const Closure&) = delete;

   private:
    Turnstile& turnstile_;
  };

  void wait_until_open();

 private:
  struct alignas(kCacheLine) Shard {
    std::atomic<std::uint32_t> passes{0};
  };

  std::atomic<std::uint32_t>& own_shard() {
    return shards_[thread_number() % shards_.size()].passes;
  }

  // Sequentially consistent: each side counts itself and then looks for the other, so at least one
  // sees the other.
  std::array<Shard, 16> shards_;
  std::atomic<std::uint32_t> closures_{0};
  EventCount changed_;
};

}  // namespace tideline
