#include "scheduler/splitting/shares.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <numeric>

namespace tideline::scheduler {
namespace {

/// What the host spends on each chunk. It overlaps with the devices' work.
constexpr double kSubmissionSeconds = 4e-6;
/// What it costs devices to wait for each other: in their queues, and by way of the host.
constexpr double kQueueWaitSeconds = 8e-6;
constexpr double kHostWaitSeconds = 40e-6;
/// The speeds of unlike devices drift apart, and each launch then waits for the slower one.
constexpr double kUnlikeMargin = 1.1;
/// A device this many times slower than the fastest is more likely to delay a launch than to help.
constexpr double kTooSlow = 16;

double seconds_for_all(const LaunchCost& cost, double share) {
  return cost.seconds + (share > cost.fitting_share ? cost.streaming_seconds : 0);
}

Shares shares_among(std::span<const LaunchCost> costs, std::span<const std::size_t> devices) {
  Shares shares(costs.size());
  // The first pass shows which devices must stream, and the second accounts for that.
  for (int pass = 0; pass < 2; ++pass) {
    double speed = 0;
    for (const std::size_t device : devices)
      speed += shares[device] = 1 / seconds_for_all(costs[device], shares[device]);
    for (const std::size_t device : devices) shares[device] /= speed;
  }
  return shares;
}

std::vector<std::size_t> fastest_first(std::span<const LaunchCost> costs) {
  std::vector<std::size_t> devices(costs.size());
  std::iota(devices.begin(), devices.end(), 0);
  std::ranges::stable_sort(devices, {}, [&](std::size_t device) { return costs[device].seconds; });
  return devices;
}

}  // namespace

void level_twins(std::span<LaunchCost> costs) {
  // A measurement of one chunk may be off by this fraction, and this much more: the host may be
  // late with a launch, and twins that share their memory slow each other down. That is far more
  // than twins usually differ by, and a share that has shrunk by chance is ever harder to time.
  constexpr double kRelativeNoise = 0.25;
  constexpr double kNoiseSeconds = 400e-6;
  std::map<const void*, std::vector<double*>> models;
  for (LaunchCost& cost : costs) {
    if (cost.model != nullptr) models[cost.model].push_back(&cost.seconds);
  }
  for (auto& [model, times] : models) {
    std::ranges::sort(times, {}, [](const double* seconds) { return *seconds; });
    const double median = *times[(times.size() - 1) / 2];
    const double noise =
        kRelativeNoise * median + kNoiseSeconds * static_cast<double>(costs.size());
    for (double* const seconds : times) {
      if (std::abs(*seconds - median) <= noise) *seconds = median;
    }
  }
}

double seconds_with(std::span<const LaunchCost> costs, const Shares& shares) {
  double longest = 0;
  double chunks = 0;
  const LaunchCost* last = nullptr;
  bool is_mixed = false;
  for (std::size_t device = 0; device < costs.size(); ++device) {
    if (shares[device] == 0) continue;
    longest = std::max(longest, shares[device] * seconds_for_all(costs[device], shares[device]));
    is_mixed |= last != nullptr && last->wait_domain != costs[device].wait_domain;
    last = &costs[device];
    ++chunks;
  }
  if (chunks == 1) return longest;
  return std::max(chunks * kSubmissionSeconds, is_mixed ? kUnlikeMargin * longest + kHostWaitSeconds
                                                        : longest + kQueueWaitSeconds);
}

Shares shares_of_all(std::span<const LaunchCost> costs) {
  return shares_among(costs, fastest_first(costs));
}

Shares shares_of_helpful(std::span<const LaunchCost> costs) {
  const std::vector<std::size_t> devices = fastest_first(costs);
  Shares best;
  const auto consider = [&](std::span<const std::size_t> chosen) {
    Shares shares = shares_among(costs, chosen);
    if (best.empty() || seconds_with(costs, shares) < seconds_with(costs, best))
      best = std::move(shares);
  };
  for (std::size_t rank = 0; rank < devices.size(); ++rank) {
    // A slower device may win alone, if the faster ones would have to stream.
    consider(std::span(devices).subspan(rank, 1));
    if (costs[devices[rank]].seconds < kTooSlow * seconds_for_all(costs[devices[0]], 1))
      consider(std::span(devices).first(rank + 1));
  }
  return best;
}

}  // namespace tideline::scheduler
