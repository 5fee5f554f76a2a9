#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/threading/spin_lock.h"

namespace tideline::scheduler {

/// What keeps an op from ending when its body returns: see `Op::defer_end`. Thread-safe.
class Deferral {
 public:
  void hold(std::uint32_t count) { holds_.fetch_add(count); }
  /// Returns whether that was the last hold.
  bool release() { return holds_.fetch_sub(1) == 1; }
  bool is_held() const { return holds_.load() != 0; }

  /// What the op says that it waits for.
  void set_waits_for(std::string what) {
    auto text = std::make_unique<std::string>(std::move(what));
    const std::lock_guard lock(lock_);
    waits_for_.swap(text);
  }
  std::optional<std::string> waits_for() const {
    const std::lock_guard lock(lock_);
    return waits_for_ ? std::optional(*waits_for_) : std::nullopt;
  }

  /// See `Completion::waits_for_peer`.
  void set_waits_for_peer() { waits_for_peer_.store(true); }
  bool waits_for_peer() const { return waits_for_peer_.load(); }

 private:
  std::atomic<std::uint32_t> holds_{0};  // With one for the body, until that returns.
  std::atomic<bool> waits_for_peer_{false};
  mutable SpinLock lock_;
  std::unique_ptr<std::string> waits_for_;
};

}  // namespace tideline::scheduler
