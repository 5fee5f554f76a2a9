#include "devices/backends/level_zero/loader/hardware.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "base/errors.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

/// Intel's compute engines report no limit, and the driver takes whole pages for a longer pattern.
constexpr std::size_t kLongestFillPattern = 64;

/// Queries properties that an accelerator with no kernels, such as a VPU, may lack. They then stay
/// zero.
template <class Struct>
Struct optional_properties(const char* call, ze_result_t (*get)(ze_device_handle_t, Struct*),
                           ze_device_handle_t device, ze_structure_type_t type,
                           void* extension = nullptr) {
  auto properties = typed<Struct>(type);
  properties.pNext = extension;
  const ze_result_t result = get(device, &properties);
  if (result != ZE_RESULT_ERROR_UNSUPPORTED_FEATURE) check(result, call);
  return properties;
}

DeviceType type_of(ze_device_type_t type) {
  switch (type) {
    case ZE_DEVICE_TYPE_CPU:
      return DeviceType::kCpu;
    case ZE_DEVICE_TYPE_FPGA:
      return DeviceType::kFpga;
    case ZE_DEVICE_TYPE_MCA:
      return DeviceType::kMca;
    case ZE_DEVICE_TYPE_VPU:
      return DeviceType::kVpu;
    default:
      return DeviceType::kGpu;
  }
}

/// `timerResolution` is ticks a second with the newer `stype`, and nanoseconds with the older.
Clock clock_of(const ze_device_properties_t& device) {
  const auto resolution = static_cast<double>(device.timerResolution);
  const bool is_rate = device.stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 && resolution != 0;
  const std::uint32_t bits = device.timestampValidBits;
  return {is_rate ? 1e9 / resolution : resolution,
          bits >= 64 ? UINT64_MAX : (std::uint64_t{1} << bits) - 1};
}

void read_identity(const DriverFeatures& driver, Hardware& hardware) {
  auto device = typed<ze_device_properties_t>(driver.reports_clock_rate()
                                                  ? ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2
                                                  : ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
  auto mutations = typed<ze_mutable_command_list_exp_properties_t>(
      ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES);
  if (driver.has_mutable_lists) device.pNext = &mutations;
  TIDELINE_ZE_CALL(zeDeviceGetProperties, hardware.handle, &device);
  hardware.has_mutable_lists = (~mutations.mutableCommandFlags & kLaunchMutations) == 0;
  DeviceProperties& properties = hardware.properties;
  properties.name.assign(device.name, strnlen(device.name, sizeof(device.name)));
  properties.vendor = device.vendorId == 0x8086 ? "Intel" : str_format("{:#06x}", device.vendorId);
  properties.type = type_of(device.type);
  std::ranges::copy(device.uuid.id, properties.uuid.begin());
  properties.compute_units = std::size_t{device.numSlices} * device.numSubslicesPerSlice;
  properties.integrated = (device.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED) != 0;
  hardware.max_plain_allocation = device.maxMemAllocSize;
  hardware.clock = clock_of(device);
}

void read_kernel_limits(const DriverFeatures& driver, Hardware& hardware) {
  const auto compute =
      optional_properties("zeDeviceGetComputeProperties", api().zeDeviceGetComputeProperties,
                          hardware.handle, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
  DeviceProperties& properties = hardware.properties;
  properties.local_memory = compute.maxSharedLocalMemory;
  properties.max_group_size = compute.maxTotalGroupSize;
  properties.max_group_extent = {compute.maxGroupSizeX, compute.maxGroupSizeY,
                                 compute.maxGroupSizeZ};
  properties.max_groups = {compute.maxGroupCountX, compute.maxGroupCountY, compute.maxGroupCountZ};
  const auto sizes = std::min<std::size_t>(compute.numSubGroupSizes, ZE_SUBGROUPSIZE_COUNT);
  properties.sub_group_sizes.assign(compute.subGroupSizes, compute.subGroupSizes + sizes);

  auto atomics =
      typed<ze_float_atomic_ext_properties_t>(ZE_STRUCTURE_TYPE_FLOAT_ATOMIC_EXT_PROPERTIES);
  const auto module = optional_properties(
      "zeDeviceGetModuleProperties", api().zeDeviceGetModuleProperties, hardware.handle,
      ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES, driver.has_float_atomics ? &atomics : nullptr);
  hardware.float_atomics = atomics.fp32Flags;
  hardware.double_atomics = atomics.fp64Flags;
  properties.fp16 = (module.flags & ZE_DEVICE_MODULE_FLAG_FP16) != 0;
  properties.fp64 = (module.flags & ZE_DEVICE_MODULE_FLAG_FP64) != 0;
  properties.atomics64 = (module.flags & ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS) != 0;
  hardware.spirv_version = module.spirvVersionSupported;
}

void read_memory(const DriverFeatures& driver, Hardware& hardware) {
  DeviceProperties& properties = hardware.properties;
  const auto blank =
      typed<ze_device_memory_properties_t>(ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
  for (const auto& memory : TIDELINE_ZE_LIST(zeDeviceGetMemoryProperties, blank, hardware.handle)) {
    properties.global_memory += memory.totalSize;
  }
  properties.max_allocation = std::max(hardware.max_plain_allocation,
                                       driver.has_relaxed_limits ? properties.global_memory : 0);

  const auto access = optional_properties("zeDeviceGetMemoryAccessProperties",
                                          api().zeDeviceGetMemoryAccessProperties, hardware.handle,
                                          ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES);
  const auto works = [](ze_memory_access_cap_flags_t flags) {
    return (flags & ZE_MEMORY_ACCESS_CAP_FLAG_RW) != 0;
  };
  properties.device_memory = works(access.deviceAllocCapabilities);
  properties.host_memory = works(access.hostAllocCapabilities);
  properties.shared_memory = works(access.sharedSingleDeviceAllocCapabilities);
}

void read_queue_groups(Hardware& hardware) {
  const auto blank =
      typed<ze_command_queue_group_properties_t>(ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
  const auto groups =
      TIDELINE_ZE_LIST(zeDeviceGetCommandQueueGroupProperties, blank, hardware.handle);
  for (std::uint32_t ordinal = 0; ordinal < groups.size(); ++ordinal) {
    const auto& group = groups[ordinal];
    const bool computes = (group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) != 0;
    const bool copies = (group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY) != 0;
    std::optional<QueueGroup>& chosen = computes ? hardware.compute_group : hardware.copy_group;
    if (chosen || group.numQueues == 0 || !(computes || copies)) continue;
    chosen = {ordinal,
              std::bit_floor(
                  std::clamp<std::size_t>(group.maxMemoryFillPatternSize, 1, kLongestFillPattern)),
              computes};
  }
  // A VPU reports a compute queue, but runs only its own kind of graphs there, and no kernels.
  if (hardware.properties.max_group_size == 0) hardware.compute_group.reset();
  // The driver chooses the engine within a group. Kernels of two lists overlap even on one engine.
  hardware.properties.compute_queues = hardware.compute_group ? 2 : 0;
  hardware.properties.copy_queues = hardware.copy_group ? 1 : 0;
}

Hardware inspect_one(const DriverFeatures& driver, ze_device_handle_t device) {
  Hardware hardware{.handle = device, .properties = {.driver_version = driver.version}};
  read_identity(driver, hardware);
  read_kernel_limits(driver, hardware);
  read_memory(driver, hardware);
  read_queue_groups(hardware);
  return hardware;
}

}  // namespace

const QueueGroup& Hardware::compute() const {
  if (!compute_group) raise(ErrorCode::kUnavailable, "{} has no compute queue", properties.name);
  return *compute_group;
}

DriverFeatures query_features(ze_driver_handle_t driver) {
  DriverFeatures features;
  TIDELINE_ZE_CALL(zeDriverGetApiVersion, driver, &features.api_version);
  auto properties = typed<ze_driver_properties_t>(ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
  TIDELINE_ZE_CALL(zeDriverGetProperties, driver, &properties);
  features.version =
      str_format("{:#x} (API {}.{})", properties.driverVersion,
                 ZE_MAJOR_VERSION(features.api_version), ZE_MINOR_VERSION(features.api_version));
  for (const auto& extension : TIDELINE_ZE_LIST(zeDriverGetExtensionProperties,
                                                ze_driver_extension_properties_t{}, driver)) {
    const std::string_view name = extension.name;
    features.has_relaxed_limits |= name == ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME;
    features.has_kernel_group_limit |= name == ZE_KERNEL_MAX_GROUP_SIZE_PROPERTIES_EXT_NAME;
    features.has_float_atomics |= name == ZE_FLOAT_ATOMICS_EXT_NAME;
    features.maps_system_memory |= name == ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME;
    features.has_mutable_lists |= name == ZE_MUTABLE_COMMAND_LIST_EXP_NAME;
    features.appends_lists |= name == ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME;
  }
  features.appends_lists &= features.api_version >= ZE_API_VERSION_1_9 &&
                            api().zeCommandListImmediateAppendCommandListsExp != nullptr;
  features.has_mutable_lists &= features.api_version >= ZE_API_VERSION_1_9 &&
                                api().zeCommandListUpdateMutableCommandsExp != nullptr;
  void* own_handle = driver;
  if (api().zelLoaderTranslateHandle != nullptr) {
    TIDELINE_ZE_CALL(zelLoaderTranslateHandle, ZEL_HANDLE_DRIVER, driver, &own_handle);
  }
  features.is_wrapped = own_handle != driver;
  return features;
}

Hardware inspect(const DriverFeatures& driver, ze_device_handle_t device) {
  Hardware whole = inspect_one(driver, device);
  for (ze_device_handle_t part :
       TIDELINE_ZE_LIST(zeDeviceGetSubDevices, ze_device_handle_t{}, device)) {
    whole.sub_devices.push_back(inspect_one(driver, part));
    whole.properties.sub_devices.push_back(whole.sub_devices.back().properties);
  }
  return whole;
}

bool can_access(ze_device_handle_t device, ze_device_handle_t peer) {
  if (device == peer) return true;
  ze_bool_t answer = 0;
  const ze_result_t result = api().zeDeviceCanAccessPeer(device, peer, &answer);
  if (result == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE) return false;
  check(result, "zeDeviceCanAccessPeer");
  return answer != 0;
}

}  // namespace tideline::level_zero
