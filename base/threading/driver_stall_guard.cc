#include "base/threading/driver_stall_guard.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace tideline {
namespace {

constexpr std::chrono::milliseconds kTimeToLeave{100};

/// That of the calling thread's innermost pass.
thread_local DriverStallGuard* passed = nullptr;

}  // namespace

void DriverStallGuard::TryShared::enter(DriverStallGuard& stall_guard) noexcept {
  if (passed == &stall_guard) return;
  entered_ = &stall_guard;
  outer_ = std::exchange(passed, &stall_guard);
  ++stall_guard.own_shard();
  is_refused_ = stall_guard.closures_.load() != 0;
  if (is_refused_) leave();
}

void DriverStallGuard::TryShared::leave() noexcept {
  passed = outer_;
  --entered_->own_shard();
  std::exchange(entered_, nullptr)->changed_.notify();
}

DriverStallGuard::Exclusive::Exclusive(DriverStallGuard& stall_guard) : stall_guard_(stall_guard) {
  ++stall_guard.closures_;
  const auto* const own = passed == &stall_guard ? &stall_guard.own_shard() : nullptr;
  const auto is_left = [&](const Shard& shard) {
    return shard.passes.load() == (&shard.passes == own ? 1 : 0);
  };
  stall_guard.changed_.wait(
      std::nothrow, [&] { return std::ranges::all_of(stall_guard.shards_, is_left); },
      deadline_after(kTimeToLeave));
}

DriverStallGuard::Exclusive::~Exclusive() {
  --stall_guard_.closures_;
  stall_guard_.changed_.notify();
}

void DriverStallGuard::wait_until_open() {
  changed_.wait(std::nothrow, [&] { return closures_.load() == 0; });
}

}  // namespace tideline
