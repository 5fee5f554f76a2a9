#pragma once

#include <atomic>
#include <utility>

namespace tideline {

namespace detail {
inline std::atomic<bool> forked{false};  // Written only in a child, which has one thread then.
[[noreturn]] void throw_forked();
}  // namespace detail

/// A child of `fork` has none of its parent's threads, cannot use its drivers, and may find any
/// lock taken. So if one of these is alive at a fork, all of Tideline is out of use in the child,
/// and destructors there leave things as they are.
class ForkGuard {
 public:
  /// Throws in such a child.
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

inline bool was_forked() { return detail::forked.load(std::memory_order_relaxed); }

inline void check_process() {
  if (was_forked()) detail::throw_forked();
}

/// Keeps the objects from ever being destroyed.
template <class... Owners>
void abandon(Owners... owners) {
  (new Owners(std::move(owners)), ...);  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)
}

}  // namespace tideline
