#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "scheduler/machine/device.h"
#include "scheduler/machine/kernel_times.h"
#include "scheduler/machine/stored_times.h"

namespace tideline::scheduler {

/// Owns what a runtime learns about its kernels, and carries that and the devices' `LinkTimes` from
/// process to process. Eager tasks, split launches and plans all ask it, through `Workload::on`.
/// Thread-safe.
class Estimator {
 public:
  /// Unless `uses_cache`, it starts with no measurements and saves none.
  Estimator(const Devices& devices, bool uses_cache) : devices_(devices), uses_cache_(uses_cache) {}

  /// The result lives as long as the estimator. `fingerprint` is that of `KernelVariants`.
  KernelTimes& times_of(std::uint64_t fingerprint) {
    // Acquire, so that a thread which did not make the object sees all of it.
    KernelTimes* const recent =
        recent_[fingerprint % recent_.size()].load(std::memory_order_acquire);
    return recent != nullptr && recent->fingerprint() == fingerprint ? *recent
                                                                     : find_or_add(fingerprint);
  }

  /// Writes the new measurements to the cache. The devices must be open.
  void save() noexcept;

 private:
  KernelTimes& find_or_add(std::uint64_t fingerprint);
  void load();

  const Devices& devices_;
  const bool uses_cache_;
  std::array<std::atomic<KernelTimes*>, 256> recent_ = {};

  std::mutex mutex_;
  std::unordered_map<std::uint64_t, KernelTimes> kernels_;
  std::vector<StoredTimes> stored_;  // By device, once the first kernel has been asked for.
};

}  // namespace tideline::scheduler
