// The driver, its devices and what they say about themselves.

#include "tests/level_zero_driver/devices.h"

#include <chrono>
#include <cstdio>

namespace tideline::test_driver {
namespace {

constexpr std::uint64_t kNanosecondsPerTick = 80;
std::uint64_t clock_offset = 0;

std::uint64_t host_ticks() {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return now.count() / kNanosecondsPerTick;
}

struct Driver : Object {
  std::vector<ze_device_handle_t> devices;
};

Device& make_device(ze_device_handle_t& handle, std::uint32_t index, std::uint32_t part) {
  Device& device = make<Device>(&handle, nullptr);
  device.model = profile().devices[index];
  device.index = index;
  device.part = part;
  return device;
}

ze_driver_handle_t the_driver() {
  static ze_driver_handle_t handle = nullptr;
  if (handle != nullptr) return handle;
  Driver& driver = make<Driver>(&handle, nullptr);
  for (std::uint32_t index = 0; index < profile().devices.size(); ++index) {
    Device& device = make_device(driver.devices.emplace_back(), index, 0);
    for (std::uint32_t part = 1; part <= device.model.sub_devices; ++part) {
      make_device(device.sub_devices.emplace_back(), index, part);
    }
  }
  return handle;
}

template <class Handle>
void list_handles(const std::vector<Handle>& all, std::uint32_t* count, Handle* handles) {
  enumerate(all.size(), count, handles, [&](std::size_t i, Handle& handle) { handle = all[i]; });
}

ze_result_t init(ze_init_flags_t) {
  return profile().starts ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

ze_result_t get_drivers(std::uint32_t* count, ze_driver_handle_t* drivers) {
  if (profile().starts) list_handles({the_driver()}, count, drivers);
  return init(0);
}

ze_result_t init_drivers(std::uint32_t* count, ze_driver_handle_t* drivers,
                         ze_init_driver_type_desc_t*) {
  return get_drivers(count, drivers);
}

void get_api_version(ze_driver_handle_t, ze_api_version_t* version) {
  *version = profile().version;
}

void get_driver_properties(ze_driver_handle_t, ze_driver_properties_t* properties) {
  properties->uuid = {{static_cast<std::uint8_t>(driver_index() + 1)}};
  properties->driverVersion = 1;
}

void get_extensions(ze_driver_handle_t, std::uint32_t* count,
                    ze_driver_extension_properties_t* extensions) {
  static constexpr ze_driver_extension_properties_t kAll[] = {
      {ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, ZE_MAKE_VERSION(1, 0)},
      {ZE_MUTABLE_COMMAND_LIST_EXP_NAME, ZE_MAKE_VERSION(1, 0)},
      {ZE_KERNEL_MAX_GROUP_SIZE_PROPERTIES_EXT_NAME, ZE_MAKE_VERSION(1, 0)},
      {ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME, ZE_MAKE_VERSION(1, 0)},
      {ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME, ZE_MAKE_VERSION(1, 0)}};
  const std::size_t offered = std::size(kAll) - (profile().maps_system_memory() ? 0 : 1);
  enumerate(profile().has_extensions() ? offered : 0, count, extensions,
            [](std::size_t index, auto& extension) { extension = kAll[index]; });
}

void get_devices(ze_driver_handle_t driver, std::uint32_t* count, ze_device_handle_t* devices) {
  list_handles(get<Driver>(driver).devices, count, devices);
}

void get_sub_devices(ze_device_handle_t device, std::uint32_t* count, ze_device_handle_t* parts) {
  list_handles(get<Device>(device).sub_devices, count, parts);
}

void get_properties(ze_device_handle_t handle, ze_device_properties_t* properties) {
  const Device& device = get<Device>(handle);
  properties->type = device.model.type;
  properties->vendorId = 0xffff;
  properties->flags = (device.model.integrated ? ZE_DEVICE_PROPERTY_FLAG_INTEGRATED : 0) |
                      (device.part != 0 ? ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE : 0);
  properties->maxMemAllocSize = kLargestPlainAllocation;
  properties->numSlices = device.part != 0 ? 1 : 2;
  properties->numSubslicesPerSlice = 4;
  properties->timerResolution = properties->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2
                                    ? 1'000'000'000 / kNanosecondsPerTick
                                    : kNanosecondsPerTick;
  properties->timestampValidBits = profile().timestamp_bits;
  properties->uuid = {{static_cast<std::uint8_t>(driver_index() + 1),
                       static_cast<std::uint8_t>(device.index),
                       static_cast<std::uint8_t>(device.part)}};
  std::snprintf(properties->name, sizeof(properties->name), "Tideline test device");
  if (auto* mutations = extension<ze_mutable_command_list_exp_properties_t>(
          properties->pNext, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES)) {
    require(profile().has_extensions(), "versions", "the driver does not have that extension");
    mutations->mutableCommandFlags = profile().has_mutable_lists() ? kMutations : 0;
  }
}

ze_result_t get_compute_properties(ze_device_handle_t handle,
                                   ze_device_compute_properties_t* limits) {
  const Device& device = get<Device>(handle);
  if (!device.computes(0) && device.model.queue_groups.size() == 1) {
    return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  }
  limits->maxTotalGroupSize = kLargestGroup;
  limits->maxGroupSizeX = limits->maxGroupSizeY = limits->maxGroupSizeZ = kLargestGroup;
  limits->maxGroupCountX = limits->maxGroupCountY = limits->maxGroupCountZ = UINT32_MAX;
  limits->maxSharedLocalMemory = kLocalBytes;
  limits->numSubGroupSizes = 2;
  limits->subGroupSizes[0] = 16;
  limits->subGroupSizes[1] = 32;
  return ZE_RESULT_SUCCESS;
}

void get_module_properties(ze_device_handle_t handle, ze_device_module_properties_t* properties) {
  const bool has_doubles = get<Device>(handle).model.has_doubles;
  properties->spirvVersionSupported = ZE_MAKE_VERSION(1, 2);
  properties->flags = ZE_DEVICE_MODULE_FLAG_FP16 | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS |
                      (has_doubles ? ZE_DEVICE_MODULE_FLAG_FP64 : 0);
  properties->maxArgumentsSize = 2048;
}

void get_queue_groups(ze_device_handle_t handle, std::uint32_t* count,
                      ze_command_queue_group_properties_t* groups) {
  const Device& device = get<Device>(handle);
  enumerate(device.model.queue_groups.size(), count, groups,
            [&](std::uint32_t ordinal, auto& group) {
              group.flags = device.model.queue_groups[ordinal];
              group.maxMemoryFillPatternSize = device.max_fill_pattern(ordinal);
              group.numQueues = 1;
            });
}

void get_memories(ze_device_handle_t, std::uint32_t* count,
                  ze_device_memory_properties_t* memories) {
  enumerate(2, count, memories,
            [](std::size_t, auto& memory) { memory.totalSize = kMemoryBytes / 2; });
}

void get_memory_access(ze_device_handle_t, ze_device_memory_access_properties_t* access) {
  access->hostAllocCapabilities = access->deviceAllocCapabilities =
      access->sharedSingleDeviceAllocCapabilities =
          ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC;
  access->sharedCrossDeviceAllocCapabilities = access->sharedSystemAllocCapabilities = 0;
}

void can_access_peer(ze_device_handle_t device, ze_device_handle_t peer, ze_bool_t* answer) {
  *answer = get<Device>(device).can_access(get<Device>(peer));
}

/// A new context resets the devices.
const Context* newest_context = nullptr;

void create_context(ze_driver_handle_t driver, const ze_context_desc_t*,
                    ze_context_handle_t* context) {
  newest_context = &make<Context>(context, &get<Driver>(driver));
}

void destroy_context(ze_context_handle_t context) { destroy(get<Context>(context)); }

// The old profile reports a hang only in the context's status. The other profiles report it only in
// the device's status, as Intel's driver does.

ze_result_t get_context_status(ze_context_handle_t context) {
  const bool tells = get<Context>(context).is_lost() && !profile().has_extensions();
  return tells ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

ze_result_t get_device_status(ze_device_handle_t device) {
  get<Device>(device);
  const bool tells = state().objects.contains(newest_context) && newest_context->is_lost() &&
                     profile().has_extensions();
  return tells ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

}  // namespace

std::uint64_t read_clock() {
  const std::uint64_t valid = UINT64_MAX >> (64 - profile().timestamp_bits);
  return ((host_ticks() + clock_offset) & valid) | (std::uint64_t{state().random()} << 32 & ~valid);
}

void wrap_clock_in(std::uint64_t nanoseconds) {
  clock_offset = 0 - host_ticks() - nanoseconds / kNanosecondsPerTick;
}

}  // namespace tideline::test_driver

using namespace tideline::test_driver;

ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t version, ze_global_dditable_t* table) {
  table->pfnInit = entry<"zeInit", init>;
  if (std::min(version, profile().version) >= ZE_API_VERSION_1_10) {
    table->pfnInitDrivers = entry<"zeInitDrivers", init_drivers>;
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDriverProcAddrTable(ze_api_version_t, ze_driver_dditable_t* table) {
  table->pfnGet = entry<"zeDriverGet", get_drivers>;
  table->pfnGetApiVersion = entry<"zeDriverGetApiVersion", get_api_version>;
  table->pfnGetProperties = entry<"zeDriverGetProperties", get_driver_properties>;
  table->pfnGetExtensionProperties = entry<"zeDriverGetExtensionProperties", get_extensions>;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t, ze_device_dditable_t* table) {
  table->pfnGet = entry<"zeDeviceGet", get_devices>;
  table->pfnGetSubDevices = entry<"zeDeviceGetSubDevices", get_sub_devices>;
  table->pfnGetProperties = entry<"zeDeviceGetProperties", get_properties>;
  table->pfnGetComputeProperties = entry<"zeDeviceGetComputeProperties", get_compute_properties>;
  table->pfnGetModuleProperties = entry<"zeDeviceGetModuleProperties", get_module_properties>;
  table->pfnGetCommandQueueGroupProperties =
      entry<"zeDeviceGetCommandQueueGroupProperties", get_queue_groups>;
  table->pfnGetMemoryProperties = entry<"zeDeviceGetMemoryProperties", get_memories>;
  table->pfnGetMemoryAccessProperties =
      entry<"zeDeviceGetMemoryAccessProperties", get_memory_access>;
  table->pfnGetStatus = entry<"zeDeviceGetStatus", get_device_status>;
  table->pfnCanAccessPeer = entry<"zeDeviceCanAccessPeer", can_access_peer>;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetContextProcAddrTable(ze_api_version_t, ze_context_dditable_t* table) {
  table->pfnCreate = entry<"zeContextCreate", create_context>;
  table->pfnDestroy = entry<"zeContextDestroy", destroy_context>;
  table->pfnGetStatus = entry<"zeContextGetStatus", get_context_status>;
  return ZE_RESULT_SUCCESS;
}
