#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include <tideline/export.h>
#include <tideline/grid.h>

namespace tideline {

enum class Backend { kCpu, kSim, kLevelZero, kCuda };

/// "cpu", "sim", "ze" or "cuda", as in device names.
TIDELINE_API const char* to_string(Backend backend);

/// Identifies a device, or a part of one.
struct TIDELINE_API DeviceSpec {
  Backend backend = Backend::kCpu;
  std::size_t ordinal = 0;  ///< Counts through the devices of all drivers of the back end.
  std::size_t part = 0;     ///< Which part of a split device.
  std::size_t parts = 0;    ///< How many parts the device was split into; 0 for a whole device.

  /// As in "cpu", "cuda:0" and "cuda:0.3".
  std::string name() const;

  friend bool operator==(const DeviceSpec&, const DeviceSpec&) = default;
};

TIDELINE_API std::ostream& operator<<(std::ostream& out, const DeviceSpec& spec);

enum class DeviceType { kCpu, kGpu, kFpga, kMca, kVpu };

TIDELINE_API const char* to_string(DeviceType type);

/// What a device is, and its limits.
struct DeviceProperties {
  std::string name = {};
  std::string vendor = {};
  DeviceType type = DeviceType::kCpu;
  std::array<std::uint8_t, 16> uuid = {};  ///< All zero if the device has none.
  std::string driver_version = {};

  std::size_t global_memory = 0;  ///< In bytes, as are the next two.
  std::size_t local_memory = 0;   ///< For each group.
  std::size_t max_allocation = 0;

  std::size_t max_group_size = 0;  ///< Work-items in a group, over all dimensions.
  Dim3 max_group_extent = {};
  Dim3 max_groups = {};
  std::size_t compute_units = 0;  ///< Threads, multiprocessors or Xe cores.
  std::vector<std::size_t> sub_group_sizes = {};

  /// How many compute queues can usefully run at once. 0 if the device cannot run kernels.
  std::size_t compute_queues = 0;
  std::size_t copy_queues = 0;  ///< 0 if copies go through the compute queues.

  bool fp16 = false;
  bool fp64 = false;
  bool atomics64 = false;
  bool device_memory = false;  ///< Whether each `MemoryKind` can be allocated.
  bool host_memory = false;
  bool shared_memory = false;
  bool integrated = false;  ///< The device shares the host's memory.

  /// The parts that the hardware has, such as a GPU's tiles. With two, "ze:0/2" selects them.
  std::vector<DeviceProperties> sub_devices = {};

  /// Why its driver could not describe the device; empty if it could. Such a device keeps its
  /// ordinal, has no other properties, and cannot be opened.
  std::string problem = {};
};

struct DeviceInfo {
  DeviceSpec spec = {};
  DeviceProperties properties = {};
};

/// What one back end found on this machine.
struct BackendInfo {
  Backend backend = Backend::kCpu;
  std::vector<DeviceInfo> devices = {};
  std::string problem = {};  ///< Why the back end has no device; empty if it has some.
};

/// Every back end with its whole devices, in a stable order. Any number of `sim` devices can be
/// opened, but only the first is listed. Thread-safe.
TIDELINE_API std::vector<BackendInfo> discover();

}  // namespace tideline
