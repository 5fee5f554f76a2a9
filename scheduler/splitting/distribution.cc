#include "scheduler/splitting/distribution.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/arithmetic.h"

namespace tideline::scheduler {
namespace {

constexpr std::size_t kLearningLaunches = 10;
/// A kernel's first launch on a device also pays for cold caches and new pages.
constexpr std::size_t kProbesOfKernel = 2;
/// A kernel that has not run for so many launches has no say in the shares.
constexpr std::size_t kMostIdleLaunches = 64;
/// Once the shares have settled, a kernel's costs are estimated at one in so many of its launches.
constexpr std::size_t kLaunchesPerEstimate = 16;
/// New shares move data, so they must save this fraction of a launch's time, and this many seconds.
constexpr double kLeastGain = 0.1;
constexpr double kLeastSavedSeconds = 2e-6;
/// Aligning the shares may change the smallest by at most this fraction of itself.
constexpr double kMostRounding = 1.0 / 16;

bool differ_twofold(const LaunchCost& a, const LaunchCost& b) {
  return a.seconds >= 2 * b.seconds || b.seconds >= 2 * a.seconds;
}

/// Where each share of so many `units` ends. While units last, each share gets at least one.
SmallVector<std::size_t, 8> ends_of(const Shares& shares, std::size_t units) {
  auto later = static_cast<std::size_t>(std::ranges::count_if(shares, std::identity()));
  SmallVector<std::size_t, 8> ends;
  ends.reserve(shares.size());
  double fraction = 0;
  std::size_t end = 0;
  for (const double share : shares) {
    if (share != 0) {
      fraction += share;
      const auto nearest =
          static_cast<std::size_t>(std::llround(fraction * static_cast<double>(units)));
      const std::size_t most = units - std::min(--later, units);
      end = std::min(std::max(std::min(nearest, most), end + 1), units);
    }
    ends.push_back(end);
  }
  return ends;
}

}  // namespace

bool Distribution::is_for(std::span<Device* const> devices, bool uses_all) const {
  return uses_all == uses_all_ && std::ranges::equal(devices, devices_);
}

Distribution::Cuts Distribution::cut(const Launch& launch) {
  const std::lock_guard lock(mutex_);
  KernelCosts& kernel = note(launch);
  const bool is_learning = launches_ <= kLearningLaunches;
  if (is_learning || kernel.rows != launch.rows || kernel.launches % kLaunchesPerEstimate == 1 ||
      sole_device_.load(std::memory_order_relaxed) != nullptr)
    update(kernel, launch);
  if (!is_learning && !uses_all_) find_sole_device(kernel);

  const double grain =
      static_cast<double>(launch.preferred_unit) / static_cast<double>(launch.rows);
  const auto is_too_small = [&](double share) {
    return share != 0 && share * kMostRounding < grain;
  };
  if (grain > grain_ && std::ranges::none_of(shares_, is_too_small)) {
    grain_ = grain;
    align_shares();
  }

  const bool probes = launch.may_probe && is_learning && kernel.is_new &&
                      kernel.launches <= kProbesOfKernel && std::ranges::count(shares_, 0) != 0;
  const std::size_t units = divide_up(launch.rows, launch.unit);
  Cuts cuts = {.shares = {}, .is_settled = !is_learning};
  std::size_t begin = 0;
  for (std::size_t end :
       probes ? ends_of(shares_of_all(kernel.costs), units) : ends_of(shares_, units)) {
    end = std::min(end * launch.unit, launch.rows);
    const auto rows = static_cast<double>(end - std::exchange(begin, end));
    const double seconds = kernel.costs[cuts.shares.size()].seconds;
    cuts.shares.push_back({end, seconds * rows / static_cast<double>(launch.rows)});
  }
  return cuts;
}

Distribution::KernelCosts& Distribution::note(const Launch& launch) {
  ++launches_;
  std::erase_if(kernels_, [&](const KernelCosts& kernel) {
    return launches_ - kernel.last_launch > kMostIdleLaunches;
  });
  const auto known = std::ranges::find(kernels_, launch.kernel, &KernelCosts::kernel);
  KernelCosts& kernel = known != kernels_.end() ? *known : kernels_.emplace_back(launch.kernel);
  ++kernel.launches;
  kernel.last_launch = launches_;
  return kernel;
}

void Distribution::update(KernelCosts& kernel, const Launch& launch) {
  kernel.costs = launch.estimate(shares_);
  kernel.rows = launch.rows;
  level_twins(kernel.costs);
  if (kernel.launches == 1)
    kernel.is_new = !std::ranges::all_of(kernel.costs, &LaunchCost::is_measured);
  std::vector<LaunchCost> costs = mean_costs();
  if (launches_ <= kLearningLaunches ||
      !std::ranges::equal(costs, basis_, std::not_fn(differ_twofold)))
    reconsider(std::move(costs));
}

std::vector<LaunchCost> Distribution::mean_costs() const {
  std::vector<LaunchCost> means(devices_.size());
  const auto count = static_cast<double>(kernels_.size());
  for (const KernelCosts& kernel : kernels_) {
    for (std::size_t device = 0; device < means.size(); ++device) {
      const LaunchCost& cost = kernel.costs[device];
      LaunchCost& mean = means[device];
      mean.seconds += cost.seconds / count;
      mean.streaming_seconds += cost.streaming_seconds / count;
      mean.fitting_share = std::min(mean.fitting_share, cost.fitting_share);
      mean.wait_domain = cost.wait_domain;
    }
  }
  return means;
}

void Distribution::reconsider(std::vector<LaunchCost> costs) {
  basis_ = std::move(costs);
  Shares shares = uses_all_ ? shares_of_all(basis_) : shares_of_helpful(basis_);
  if (!shares_.empty()) {
    const double now = seconds_with(basis_, shares_);
    if (now - seconds_with(basis_, shares) < std::max(kLeastGain * now, kLeastSavedSeconds)) return;
  }
  shares_ = std::move(shares);
  align_shares();
}

void Distribution::find_sole_device(const KernelCosts& kernel) {
  // `cut` takes microseconds, which matters only to a short launch.
  constexpr double kSecondsBetweenCuts = 1e-3;
  constexpr double kMostLaunchesBetweenCuts = 126;
  Device* sole = nullptr;
  double launches = 0;
  if (std::ranges::count_if(shares_, std::identity()) == 1) {
    const auto index = std::ranges::find_if(shares_, std::identity()) - shares_.begin();
    sole = devices_[index];
    launches =
        std::min(kSecondsBetweenCuts / kernel.costs[index].seconds, kMostLaunchesBetweenCuts);
  }
  sole_device_.store(sole, std::memory_order_relaxed);
  sole_launches_.store(static_cast<std::size_t>(launches), std::memory_order_relaxed);
}

void Distribution::align_shares() {
  if (grain_ == 0) return;
  SmallVector<std::size_t, 8> ends =
      ends_of(shares_, static_cast<std::size_t>(std::llround(1 / grain_)));
  double start = 0;
  for (std::size_t device = 0; device < ends.size(); ++device) {
    const double end = ends[device] == ends.back() ? 1 : static_cast<double>(ends[device]) * grain_;
    shares_[device] = end - std::exchange(start, end);
  }
}

}  // namespace tideline::scheduler
