#pragma once

#include <cstdint>
#include <vector>

#include <level_zero/ze_api.h>

namespace tideline::test_driver {

struct DeviceModel {
  ze_device_type_t type = ZE_DEVICE_TYPE_GPU;
  bool integrated = false;
  bool has_doubles = true;
  std::uint32_t sub_devices = 0;
  /// By ordinal. A device with no group that computes has no compute properties either.
  std::vector<ze_command_queue_group_property_flags_t> queue_groups = {};
};

enum class Peers { kNone, kWork, kCorrupt };

/// The driver version and the hardware that the test driver imitates.
struct Profile {
  ze_api_version_t version = ZE_API_VERSION_1_15;
  std::vector<DeviceModel> devices = {};
  Peers peers = Peers::kWork;
  std::uint32_t timestamp_bits = 64;
  bool starts = true;

  bool has_extensions() const { return version >= ZE_API_VERSION_1_7; }
  /// An older driver with extensions lists this one too, and its devices can change nothing.
  bool has_mutable_lists() const { return version >= ZE_API_VERSION_1_15; }
  bool maps_system_memory() const { return version >= ZE_API_VERSION_1_15; }
};

/// The profile that TIDELINE_TEST_DRIVER names. `run` lists them.
const Profile& profile();

/// 1 in the second of two drivers, and otherwise 0.
std::uint32_t driver_index();

}  // namespace tideline::test_driver
