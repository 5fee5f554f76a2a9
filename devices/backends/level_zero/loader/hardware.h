#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tideline/device_info.h>

#include "devices/backends/level_zero/loader/api.h"

namespace tideline::level_zero {

/// The version and the optional features of a driver.
struct DriverFeatures {
  std::string version = {};
  ze_api_version_t api_version = ZE_API_VERSION_1_0;
  bool has_relaxed_limits = false;      ///< It can allocate more than `maxMemAllocSize`.
  bool has_kernel_group_limit = false;  ///< It reports each kernel's largest group.
  bool has_float_atomics = false;       ///< It reports each device's atomics on floats.
  bool has_mutable_lists = false;   ///< It reports what each device can change in a closed list.
  bool appends_lists = false;       ///< An immediate list can take a closed list as one command.
  bool maps_system_memory = false;  ///< It can make a host allocation of the process's own pages.
  /// The loader wraps the driver's handles, as it does for older drivers if there are several.
  bool is_wrapped = false;

  // Probing for a call can crash an old driver, so these rely on the driver's reported version.
  bool reports_clock_rate() const { return api_version >= ZE_API_VERSION_1_2; }
  bool has_list_synchronize() const {
    return api_version >= ZE_API_VERSION_1_6 && api().zeCommandListHostSynchronize != nullptr;
  }
  bool has_in_order_lists() const { return api_version >= ZE_API_VERSION_1_7; }
  bool has_counter_events() const {
    return api_version >= ZE_API_VERSION_1_15 && api().zeEventCounterBasedCreate != nullptr;
  }
};

/// A command queue group: a device's engines of one kind.
struct QueueGroup {
  std::uint32_t ordinal = 0;
  std::size_t max_fill_pattern = 1;
  bool computes = true;
};

/// A device's timestamp counter.
struct Clock {
  double nanoseconds_per_tick = 0;
  std::uint64_t valid_bits = 0;  ///< As a mask.
};

/// What Tideline changes in the launches of a mutable command list.
inline constexpr ze_mutable_command_exp_flags_t kLaunchMutations =
    ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT |
    ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE;

/// What a driver says about one device or sub-device.
struct Hardware {
  ze_device_handle_t handle = nullptr;
  DeviceProperties properties = {};
  std::vector<Hardware> sub_devices = {};
  std::optional<QueueGroup> compute_group = {};
  std::optional<QueueGroup> copy_group = {};  ///< Engines that only copy.
  std::size_t max_plain_allocation = 0;       ///< A larger block needs relaxed limits.
  std::uint32_t spirv_version = 0;            ///< As `ZE_MAKE_VERSION` makes it; 0 for none.
  ze_device_fp_atomic_ext_flags_t float_atomics = 0;
  ze_device_fp_atomic_ext_flags_t double_atomics = 0;
  bool has_mutable_lists = false;  ///< With all of `kLaunchMutations`.
  Clock clock = {};

  /// The compute group. Throws `kUnavailable` if the device has none.
  const QueueGroup& compute() const;
};

DriverFeatures query_features(ze_driver_handle_t driver);

/// A whole device, with its sub-devices.
Hardware inspect(const DriverFeatures& driver, ze_device_handle_t device);

/// Whether `device` can reach the memory of `peer`.
bool can_access(ze_device_handle_t device, ze_device_handle_t peer);

}  // namespace tideline::level_zero
