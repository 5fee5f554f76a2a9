#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "scheduler/machine/device.h"
#include "scheduler/machine/time_model.h"

namespace tideline::scheduler {

/// What processes have measured on one device, as an entry of the user's cache. The entry's key has
/// the format's version and a description of the hardware. The cache replaces an entry whole and
/// checks it when it is read, so a race between processes can only lose measurements.
struct StoredTimes {
  /// Any change of the fields, or of their meaning, needs a new version.
  static constexpr const char* kFormat = "measured times, version 1";

  struct Kernel {
    std::uint64_t fingerprint = 0;
    TimeModel model;

    static auto fields(auto& self) { return std::tie(self.fingerprint, self.model); }
  };
  struct Link {
    std::string source;  ///< The name of the device whose memory the bytes come from.
    double bandwidth = 0;

    static auto fields(auto& self) { return std::tie(self.source, self.bandwidth); }
  };

  /// Empty if the cache has no intact entry for the device.
  static StoredTimes load(const Device& device);
  /// Merges these measurements into the device's entry. The oldest kernels there may be dropped.
  void save(const Device& device) &&;

  static auto fields(auto& self) { return std::tie(self.kernels, self.links); }

  std::vector<Kernel> kernels;  ///< The most recently measured first.
  std::vector<Link> links;
};

}  // namespace tideline::scheduler
