#include "scheduler/replay/host/concurrency_throttle.h"

#include <algorithm>

namespace tideline::scheduler {
namespace {

using namespace std::chrono_literals;

/// A worker whose nodes take longer than this, waits included, is of use.
constexpr auto kShortNode = 1us;

/// With fewer nodes left, a nap that does not pay would be too large a part of the time.
constexpr std::size_t kFewestLeft = 2048;

/// After this many naps in a row, it measures the pace together again.
constexpr int kMostNaps = 8;

/// Each nap that did not pay makes the next trial this much later.
constexpr std::int64_t kBackOff = 16;
constexpr std::int64_t kLongestStint = 1 << 16;

}  // namespace

void ConcurrencyThrottle::review(std::size_t left, Deadline now) {
  const std::chrono::duration<double> elapsed = now - since_;
  const double rate = (static_cast<double>(left_) - static_cast<double>(left)) / elapsed.count();
  if (!rests_) {
    rate_together_ = rate;
    naps_ = 0;
    if (elapsed > stint_ * kShortNode) return resume(left, now);
  } else {
    const bool has_paid = rate >= rate_together_;
    stint_ = has_paid ? kShortestStint
                      : std::min(naps_ == 1 ? stint_ * kBackOff : stint_, kLongestStint);
    if (!has_paid || naps_ == kMostNaps) return resume(left, now);
  }
  if (left < kFewestLeft) return resume(left, now);
  rests_ = true;
  ++naps_;
  left_ = left;
  since_ = now;
}

void ConcurrencyThrottle::resume(std::size_t left, Deadline now) {
  rests_ = false;
  countdown_ = stint_;
  left_ = left;
  since_ = now;
}

}  // namespace tideline::scheduler
