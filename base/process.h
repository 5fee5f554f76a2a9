#pragma once

#include <atomic>
#include <utility>

namespace tideline {

namespace detail {
inline std::atomic<bool> forked{false};  // Written only in a new child, which has one thread.
[[noreturn]] void throw_forked();
}  // namespace detail

/// A child of `fork` has none of its parent's threads, cannot use its drivers, and may find any
/// lock taken. So if a `ForkGuard` is alive at a fork, the child cannot use Tideline, and
/// destructors in the child do nothing.
class ForkGuard {
 public:
  /// Throws `kUnavailable` in such a child.
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

inline bool was_forked() { return detail::forked.load(std::memory_order_relaxed); }

inline void check_process() {
  if (was_forked()) detail::throw_forked();
}

/// Leaks the objects on purpose, so that their destructors never run.
template <class... Owners>
void abandon(Owners... owners) {
  (new Owners(std::move(owners)), ...);  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)
}

}  // namespace tideline
