#include "devices/backends/cuda/bursts/pace.h"

#include <algorithm>
#include <utility>

namespace tideline::cuda::bursts {

bool Pace::begin_command(Deadline now) {
  skipped_ = 0;
  // A long burst outlasts a pause or two.
  const bool is_quick = now - std::exchange(last_, now) < kMostGap;
  credit_ = is_quick ? std::min(credit_ + 1, kMostCredit) : credit_ / 2;
  return credit_ >= kLeastBurst;
}

}  // namespace tideline::cuda::bursts
