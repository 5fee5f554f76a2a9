#include "base/threading/driver_stall_guard.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace tideline {
namespace {

constexpr std::chrono::milliseconds kDrainTimeout{100};

/// The guard of the calling thread's innermost `TryShared`.
thread_local DriverStallGuard* innermost_shared = nullptr;

}  // namespace

void DriverStallGuard::TryShared::enter(DriverStallGuard& stall_guard) noexcept {
  if (innermost_shared == &stall_guard) return;
  entered_ = &stall_guard;
  outer_ = std::exchange(innermost_shared, &stall_guard);
  ++stall_guard.own_shard();
  is_blocked_ = stall_guard.exclusive_holders_.load() != 0;
  if (is_blocked_) leave();
}

void DriverStallGuard::TryShared::leave() noexcept {
  innermost_shared = outer_;
  --entered_->own_shard();
  std::exchange(entered_, nullptr)->changed_.notify();
}

DriverStallGuard::Exclusive::Exclusive(DriverStallGuard& stall_guard) : stall_guard_(stall_guard) {
  ++stall_guard.exclusive_holders_;
  const auto* const own = innermost_shared == &stall_guard ? &stall_guard.own_shard() : nullptr;
  const auto is_drained = [&](const Shard& shard) {
    return shard.shared_holders.load() == (&shard.shared_holders == own ? 1 : 0);
  };
  stall_guard.changed_.wait(
      std::nothrow, [&] { return std::ranges::all_of(stall_guard.shards_, is_drained); },
      deadline_after(kDrainTimeout));
}

DriverStallGuard::Exclusive::~Exclusive() {
  --stall_guard_.exclusive_holders_;
  stall_guard_.changed_.notify();
}

void DriverStallGuard::wait_until_open() {
  changed_.wait(std::nothrow, [&] { return exclusive_holders_.load() == 0; });
}

}  // namespace tideline
