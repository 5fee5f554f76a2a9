#pragma once

#include <memory>
#include <type_traits>

#include <level_zero/loader/ze_loader.h>
#include <level_zero/ze_api.h>

namespace tideline::level_zero {

// The functions that every loader has.
#define TIDELINE_ZE_REQUIRED(X)              \
  X(zeInit)                                  \
  X(zeDriverGet)                             \
  X(zeDriverGetApiVersion)                   \
  X(zeDriverGetExtensionProperties)          \
  X(zeDriverGetProperties)                   \
  X(zeDeviceGet)                             \
  X(zeDeviceGetSubDevices)                   \
  X(zeDeviceGetProperties)                   \
  X(zeDeviceGetComputeProperties)            \
  X(zeDeviceGetModuleProperties)             \
  X(zeDeviceGetCommandQueueGroupProperties)  \
  X(zeDeviceGetMemoryProperties)             \
  X(zeDeviceGetMemoryAccessProperties)       \
  X(zeDeviceGetStatus)                       \
  X(zeDeviceCanAccessPeer)                   \
  X(zeContextCreate)                         \
  X(zeContextDestroy)                        \
  X(zeContextGetStatus)                      \
  X(zeMemAllocDevice)                        \
  X(zeMemAllocHost)                          \
  X(zeMemAllocShared)                        \
  X(zeMemGetAddressRange)                    \
  X(zeMemGetAllocProperties)                 \
  X(zeMemFree)                               \
  X(zeCommandQueueCreate)                    \
  X(zeCommandQueueDestroy)                   \
  X(zeCommandQueueExecuteCommandLists)       \
  X(zeCommandQueueSynchronize)               \
  X(zeCommandListCreate)                     \
  X(zeCommandListCreateImmediate)            \
  X(zeCommandListDestroy)                    \
  X(zeCommandListClose)                      \
  X(zeCommandListReset)                      \
  X(zeCommandListAppendBarrier)              \
  X(zeCommandListAppendLaunchKernel)         \
  X(zeCommandListAppendMemoryCopy)           \
  X(zeCommandListAppendMemoryCopyRegion)     \
  X(zeCommandListAppendMemoryFill)           \
  X(zeCommandListAppendWaitOnEvents)         \
  X(zeCommandListAppendWriteGlobalTimestamp) \
  X(zeEventPoolCreate)                       \
  X(zeEventPoolDestroy)                      \
  X(zeEventCreate)                           \
  X(zeEventDestroy)                          \
  X(zeEventHostReset)                        \
  X(zeEventQueryStatus)                      \
  X(zeFenceCreate)                           \
  X(zeFenceDestroy)                          \
  X(zeFenceHostSynchronize)                  \
  X(zeFenceQueryStatus)                      \
  X(zeFenceReset)                            \
  X(zeModuleCreate)                          \
  X(zeModuleDestroy)                         \
  X(zeModuleBuildLogDestroy)                 \
  X(zeModuleBuildLogGetString)               \
  X(zeKernelCreate)                          \
  X(zeKernelDestroy)                         \
  X(zeKernelGetProperties)                   \
  X(zeKernelSetArgumentValue)                \
  X(zeKernelSetGroupSize)                    \
  X(zeKernelSetIndirectAccess)

// The functions that an older loader lacks. A driver may lack one that the loader has, so check the
// driver's version too.
#define TIDELINE_ZE_OPTIONAL(X)                  \
  X(zeInitDrivers)                               \
  X(zeCommandListGetNextCommandIdExp)            \
  X(zeCommandListUpdateMutableCommandsExp)       \
  X(zeCommandListImmediateAppendCommandListsExp) \
  X(zeCommandListHostSynchronize)                \
  X(zeEventCounterBasedCreate)                   \
  X(zelLoaderTranslateHandle)

/// The loader's functions, under their own names.
struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name.
#define TIDELINE_ZE_DECLARE(name) decltype(&::name) name = nullptr;
  TIDELINE_ZE_REQUIRED(TIDELINE_ZE_DECLARE)
  TIDELINE_ZE_OPTIONAL(TIDELINE_ZE_DECLARE)
#undef TIDELINE_ZE_DECLARE
};

/// Only for `api`.
Api load_api();

/// Opens the loader at first use. Throws `kUnavailable` if this machine has none.
inline const Api& api() {
  static const Api table = load_api();
  return table;
}

template <auto Function>
struct Destroy {
  /// Ignores failures, which a lost device or an exiting process may cause.
  void operator()(auto* handle) const noexcept { (api().*Function)(handle); }
};

template <class Handle, auto Function>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<Function>>;

using OwnedBuildLog = Owned<ze_module_build_log_handle_t, &Api::zeModuleBuildLogDestroy>;
using OwnedCommandQueue = Owned<ze_command_queue_handle_t, &Api::zeCommandQueueDestroy>;
using OwnedContext = Owned<ze_context_handle_t, &Api::zeContextDestroy>;
using OwnedEvent = Owned<ze_event_handle_t, &Api::zeEventDestroy>;
using OwnedEventPool = Owned<ze_event_pool_handle_t, &Api::zeEventPoolDestroy>;
using OwnedFence = Owned<ze_fence_handle_t, &Api::zeFenceDestroy>;
using OwnedKernel = Owned<ze_kernel_handle_t, &Api::zeKernelDestroy>;
using OwnedList = Owned<ze_command_list_handle_t, &Api::zeCommandListDestroy>;
using OwnedModule = Owned<ze_module_handle_t, &Api::zeModuleDestroy>;

/// A descriptor or a property struct that is zero but for its `stype`.
template <class Struct>
Struct typed(ze_structure_type_t type) {
  Struct value = {};
  value.stype = type;
  return value;
}

}  // namespace tideline::level_zero
