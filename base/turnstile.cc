#include "base/turnstile.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace tideline {
namespace {

constexpr std::chrono::milliseconds kTimeToLeave{100};

/// That of the calling thread's innermost pass.
thread_local Turnstile* passed = nullptr;

}  // namespace

void Turnstile::Pass::enter(Turnstile& turnstile) noexcept {
  if (passed == &turnstile) return;
  entered_ = &turnstile;
  outer_ = std::exchange(passed, &turnstile);
  ++turnstile.own_shard();
  is_refused_ = turnstile.closures_.load() != 0;
  if (is_refused_) leave();
}

void Turnstile::Pass::leave() noexcept {
  passed = outer_;
  --entered_->own_shard();
  std::exchange(entered_, nullptr)->changed_.notify();
}

Turnstile::Closure::Closure(Turnstile& turnstile) : turnstile_(turnstile) {
  ++turnstile.closures_;
  const auto* const own = passed == &turnstile ? &turnstile.own_shard() : nullptr;
  const auto is_left = [&](const Shard& shard) {
    return shard.passes.load() == (&shard.passes == own ? 1 : 0);
  };
  turnstile.changed_.wait(
      std::nothrow, [&] { return std::ranges::all_of(turnstile.shards_, is_left); },
      deadline_after(kTimeToLeave));
}

Turnstile::Closure::~Closure() {
  --turnstile_.closures_;
  turnstile_.changed_.notify();
}

void Turnstile::wait_until_open() {
  changed_.wait(std::nothrow, [&] { return closures_.load() == 0; });
}

}  // namespace tideline
