#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "base/small_vector.h"
#include "scheduler/splitting/shares.h"

namespace tideline::scheduler {

class Device;

/// How some buffers are divided among devices. All split launches over those buffers cut at the
/// same fractions of their rows, whatever their kernels are, so that the data stays where it is.
/// The shares follow the speeds for the first launches, and then only a twofold change.
/// Thread-safe.
class Distribution {
 public:
  /// With `uses_all`, a device gets a share even if it does not help.
  Distribution(std::span<Device* const> devices, bool uses_all)
      : devices_(devices.begin(), devices.end()), uses_all_(uses_all) {}

  bool is_for(std::span<Device* const> devices, bool uses_all) const;

  struct Launch {
    const void* kernel;
    std::size_t rows;
    std::size_t unit;            ///< A cut lies at a multiple of this many rows.
    std::size_t preferred_unit;  ///< A multiple of `unit`, to which later launches should keep.
    /// Gives the costs by device, from the shares so far, which are empty at first. Once the shares
    /// have settled, only some launches are asked.
    const std::function<std::vector<LaunchCost>(const Shares&)>& estimate;
    /// Whether devices that have not been measured may get a share only so that they are.
    bool may_probe;
  };

  /// The rows of one device.
  struct Share {
    std::size_t end;  ///< They start where those of the device before end.
    double seconds;
  };

  struct Cuts {
    SmallVector<Share, 8> shares;  ///< By device.
    bool is_settled;               ///< The first launches are over.
  };

  Cuts cut(const Launch& launch);

  /// In place of `cut`, for a launch that may use any of so many `devices`, which are all that
  /// there are: the device that gets all rows. It is null if several have shares, and every so
  /// often, so that `cut` sees the speeds.
  Device* sole_device(std::size_t devices) {
    const std::size_t left = sole_launches_.load(std::memory_order_relaxed);
    if (left == 0 || devices != devices_.size()) return nullptr;
    sole_launches_.store(left - 1, std::memory_order_relaxed);
    return sole_device_.load(std::memory_order_relaxed);
  }

 private:
  /// The latest costs of a kernel that runs over the buffers.
  struct KernelCosts {
    const void* kernel;
    std::vector<LaunchCost> costs = {};
    std::size_t rows = 0;  // Those for which the costs hold.
    std::size_t launches = 0;
    std::size_t last_launch = 0;
    bool is_new = false;  // At its first launch, some device had not measured it.
  };

  KernelCosts& note(const Launch& launch);
  void update(KernelCosts& kernel, const Launch& launch);
  std::vector<LaunchCost> mean_costs() const;
  void reconsider(std::vector<LaunchCost> costs);
  void align_shares();
  void find_sole_device(const KernelCosts& kernel);

  const std::vector<Device*> devices_;
  const bool uses_all_;

  // Relaxed, since any device gives the right result.
  std::atomic<Device*> sole_device_{nullptr};
  std::atomic<std::size_t> sole_launches_{0};

  std::mutex mutex_;
  std::size_t launches_ = 0;
  std::vector<KernelCosts> kernels_;
  std::vector<LaunchCost> basis_;  // The costs when the shares were last considered.
  Shares shares_;
  double grain_ = 0;  // Each cut is a multiple of this fraction, so that every launch can make it.
};

}  // namespace tideline::scheduler
