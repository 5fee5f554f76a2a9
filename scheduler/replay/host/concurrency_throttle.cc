#include "scheduler/replay/host/concurrency_throttle.h"

#include <algorithm>
#include <utility>

namespace tideline::scheduler {
namespace {

using namespace std::chrono_literals;

/// A worker never rests if its nodes take longer than this, waits included.
constexpr auto kShortNode = 1us;

/// A shorter measurement shows mostly the cache misses of a worker that has just joined.
constexpr auto kShortestMeasurement = 40us;

/// With fewer nodes left than this, a nap that does not help would cost too much of the time.
constexpr std::size_t kFewestLeft = 2048;

/// After this many naps in a row, the worker resumes, to measure the rate with its help again.
constexpr int kMostNaps = 8;

/// A nap that did not help multiplies the time until the next nap by this factor.
constexpr std::int64_t kBackOff = 16;
constexpr std::int64_t kLongestPeriod = 1 << 16;

}  // namespace

void ConcurrencyThrottle::review(std::size_t left, Deadline now) {
  const std::chrono::duration<double> elapsed = now - since_;
  const double rate = (static_cast<double>(left_) - static_cast<double>(left)) / elapsed.count();
  if (!rests_) {
    if (elapsed < kShortestMeasurement) {
      countdown_ = std::exchange(counted_, 2 * counted_);
      return;
    }
    rate_together_ = rate;
    naps_ = 0;
    if (elapsed > counted_ * kShortNode) return resume(left, now);
  } else {
    const bool has_helped = rate >= rate_together_;
    period_ = has_helped ? kShortestPeriod
                         : std::min(naps_ == 1 ? period_ * kBackOff : period_, kLongestPeriod);
    if (!has_helped || naps_ == kMostNaps) return resume(left, now);
  }
  if (left < kFewestLeft) return resume(left, now);
  rests_ = true;
  ++naps_;
  left_ = left;
  since_ = now;
}

void ConcurrencyThrottle::resume(std::size_t left, Deadline now) {
  rests_ = false;
  counted_ = countdown_ = period_;
  left_ = left;
  since_ = now;
}

}  // namespace tideline::scheduler
