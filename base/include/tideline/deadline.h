#pragma once

#include <chrono>

namespace tideline {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline kNoDeadline = Deadline::max();

/// The time `timeout` from now. A timeout too long to represent, such as `hours::max()`, gives
/// `kNoDeadline`.
template <class Rep, class Period>
Deadline deadline_after(std::chrono::duration<Rep, Period> timeout) {
  using Seconds = std::chrono::duration<double>;
  const Deadline now = std::chrono::steady_clock::now();
  if (timeout <= timeout.zero()) return now;
  if (Seconds(timeout) >= Seconds(kNoDeadline - now) / 2) return kNoDeadline;
  return now + std::chrono::ceil<Deadline::duration>(timeout);
}

}  // namespace tideline
