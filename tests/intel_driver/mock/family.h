#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace tideline::xe_mock {

/// The GPU that stands for one of Intel's families.
struct Family {
  struct IpVersion {
    std::uint16_t major = 0;  ///< 0 for a GPU that is known by its PCI id alone.
    std::uint16_t minor = 0;
    std::uint16_t revision = 0;
  };

  std::string_view name;
  std::uint16_t pci_id;
  std::uint8_t pci_revision;
  IpVersion ip;
  unsigned address_bits;
  unsigned memory_gib;  ///< 0 for an integrated GPU.
  unsigned subslices;
  unsigned eus_per_subslice;
  unsigned render_engines;
  unsigned compute_engines;
  unsigned copy_engines;
};

/// The family that TIDELINE_TEST_INTEL_FAMILY names. `run` lists them.
const Family& chosen_family();

/// The kernel's answer to `DRM_IOCTL_XE_DEVICE_QUERY`, or nothing for a query that it lacks.
std::optional<std::vector<std::byte>> answer_query(const Family& family, std::uint32_t query);

/// The GPUs' timestamp counter.
std::uint64_t read_clock();

}  // namespace tideline::xe_mock
