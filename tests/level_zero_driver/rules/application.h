#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <string>
#include <thread>

#include <level_zero/ze_api.h>

#include "devices/compiler/files.h"
#include "tests/level_zero_driver/control.h"

namespace tideline::test_driver {

/// Short ways to make Level Zero's objects, for a process that is about to break a rule. Each
/// follows the rules by default. Nothing is destroyed.
class Application {
 public:
  static constexpr ze_event_scope_flags_t kHost = ZE_EVENT_SCOPE_FLAG_HOST;

  explicit Application(const char* profile) {
    pose_as(profile);
    std::uint32_t count = 1;
    ok(zeInit(0));
    ok(zeDriverGet(&count, &driver));
    ze_device_handle_t devices[2] = {};
    count = 2;
    ok(zeDeviceGet(driver, &count, devices));
    device = devices[0];
    peer = devices[1];
    switch_context();
  }

  static void ok(ze_result_t result, std::source_location place = std::source_location::current()) {
    if (result == ZE_RESULT_SUCCESS) return;
    std::fprintf(stderr, "the call at line %u failed with %#x\n", place.line(), result);
    std::_Exit(1);
  }

  template <class Struct>
  static Struct typed(ze_structure_type_t type) {
    Struct value = {};
    value.stype = type;
    return value;
  }

  /// What is made from now on is in a new context, or for the other device.
  void switch_context() {
    const auto description = typed<ze_context_desc_t>(ZE_STRUCTURE_TYPE_CONTEXT_DESC);
    ok(zeContextCreate(driver, &description, &context));
  }
  void switch_device() { std::swap(device, peer); }

  static ze_command_queue_desc_t queue_description(std::uint32_t ordinal, std::uint32_t flags) {
    auto description = typed<ze_command_queue_desc_t>(ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
    description.ordinal = ordinal;
    description.flags = flags;
    description.mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
    return description;
  }

  ze_command_list_handle_t immediate(std::uint32_t ordinal = 0,
                                     std::uint32_t flags = ZE_COMMAND_QUEUE_FLAG_IN_ORDER) {
    const ze_command_queue_desc_t description = queue_description(ordinal, flags);
    ze_command_list_handle_t list = nullptr;
    ok(zeCommandListCreateImmediate(context, device, &description, &list));
    return list;
  }

  ze_command_queue_handle_t queue(
      const ze_command_queue_desc_t& description = queue_description(0, 0)) {
    ze_command_queue_handle_t queue = nullptr;
    ok(zeCommandQueueCreate(context, device, &description, &queue));
    return queue;
  }

  ze_command_list_handle_t open_list() {
    const auto description = typed<ze_command_list_desc_t>(ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
    ze_command_list_handle_t list = nullptr;
    ok(zeCommandListCreate(context, device, &description, &list));
    return list;
  }

  /// A closed mutable list, whose launch of `kernel` has the id 1 and takes other arguments.
  ze_command_list_handle_t mutable_list(ze_kernel_handle_t kernel) {
    const auto mutability =
        typed<ze_mutable_command_list_exp_desc_t>(ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC);
    auto description = typed<ze_command_list_desc_t>(ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
    description.pNext = &mutability;
    ze_command_list_handle_t list = nullptr;
    ok(zeCommandListCreate(context, device, &description, &list));
    const ze_mutable_command_id_exp_desc_t command = {ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_ID_EXP_DESC,
                                                      nullptr,
                                                      ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS};
    std::uint64_t id = 0;
    ok(zeCommandListGetNextCommandIdExp(list, &command, &id));
    ok(zeCommandListClose(launch(list, kernel)));
    return list;
  }

  /// `change` is a descriptor of a mutation, or null for none.
  static ze_command_list_handle_t update(ze_command_list_handle_t list,
                                         const void* change = nullptr) {
    const ze_mutable_commands_exp_desc_t changes = {ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC,
                                                    change, 0};
    ok(zeCommandListUpdateMutableCommandsExp(list, &changes));
    return list;
  }

  ze_command_list_handle_t closed_list() {
    ze_command_list_handle_t list = open_list();
    ok(zeCommandListClose(list));
    return list;
  }

  static void execute(ze_command_queue_handle_t queue, ze_command_list_handle_t list,
                      ze_fence_handle_t fence = nullptr) {
    ok(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
  }

  static ze_fence_handle_t fence(ze_command_queue_handle_t queue) {
    const auto description = typed<ze_fence_desc_t>(ZE_STRUCTURE_TYPE_FENCE_DESC);
    ze_fence_handle_t fence = nullptr;
    ok(zeFenceCreate(queue, &description, &fence));
    return fence;
  }

  /// A pool with room for one event, for the current device only.
  ze_event_pool_handle_t pool(std::uint32_t flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE) {
    const ze_event_pool_desc_t description = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr, flags, 1};
    ze_event_pool_handle_t pool = nullptr;
    ok(zeEventPoolCreate(context, &description, 1, &device, &pool));
    return pool;
  }

  static ze_event_handle_t event_in(ze_event_pool_handle_t pool, std::uint32_t signal_scope = kHost,
                                    std::uint32_t wait_scope = kHost) {
    const ze_event_desc_t description = {ZE_STRUCTURE_TYPE_EVENT_DESC, nullptr, 0, signal_scope,
                                         wait_scope};
    ze_event_handle_t event = nullptr;
    ok(zeEventCreate(pool, &description, &event));
    return event;
  }
  ze_event_handle_t event() { return event_in(pool()); }

  ze_event_handle_t counter_event() {
    const ze_event_counter_based_desc_t description = {
        ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC, nullptr,
        ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE, kHost, kHost};
    ze_event_handle_t event = nullptr;
    ok(zeEventCounterBasedCreate(context, device, &description, &event));
    return event;
  }

  static ze_event_handle_t signal(ze_command_list_handle_t list, ze_event_handle_t event) {
    ok(zeCommandListAppendBarrier(list, event, 0, nullptr));
    return event;
  }
  static void wait(ze_command_list_handle_t list, ze_event_handle_t event) {
    ok(zeCommandListAppendWaitOnEvents(list, 1, &event));
  }
  static void finish(ze_command_list_handle_t list) {
    ok(zeCommandListHostSynchronize(list, UINT64_MAX));
  }

  /// Returns once another thread waits for `event`.
  static void wait_elsewhere(ze_event_handle_t event) {
    std::thread([=] { zeEventHostSynchronize(event, UINT64_MAX); }).detach();
    while (!control().calls().contains("zeEventHostSynchronize")) std::this_thread::yield();
  }

  void map(void* pages, std::size_t bytes) {
    const ze_external_memmap_sysmem_ext_desc_t system = {
        ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC, nullptr, pages, bytes};
    const ze_host_mem_alloc_desc_t description = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, &system,
                                                  0};
    ok(zeMemAllocHost(context, &description, bytes, 0, &pages));
  }

  static constexpr std::size_t kBytes = 64;

  char* device_memory(std::size_t bytes = kBytes) {
    auto relaxed = typed<ze_relaxed_allocation_limits_exp_desc_t>(
        ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC);
    auto description = typed<ze_device_mem_alloc_desc_t>(ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
    if (bytes > UINT32_MAX) description.pNext = &relaxed;
    void* block = nullptr;
    ok(zeMemAllocDevice(context, &description, bytes, 64, device, &block));
    return static_cast<char*>(block);
  }

  char* host_memory() {
    const auto description = typed<ze_host_mem_alloc_desc_t>(ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
    void* block = nullptr;
    ok(zeMemAllocHost(context, &description, kBytes, 64, &block));
    return static_cast<char*>(block);
  }

  static ze_command_list_handle_t fill(ze_command_list_handle_t list, void* to,
                                       std::size_t pattern_size = 1, std::size_t bytes = kBytes) {
    static constexpr char kPattern[kBytes] = {};
    ok(zeCommandListAppendMemoryFill(list, to, kPattern, pattern_size, bytes, nullptr, 0, nullptr));
    return list;
  }

  void copy(void* to, const void* from, std::size_t bytes) {
    ok(zeCommandListAppendMemoryCopy(immediate(), to, from, bytes, nullptr, 0, nullptr));
  }

  ze_module_handle_t module() {
    const std::string spirv =
        compiler::read_file("tests/level_zero_driver/rules/kernels.spv").value_or("");
    auto description = typed<ze_module_desc_t>(ZE_STRUCTURE_TYPE_MODULE_DESC);
    description.inputSize = spirv.size();
    description.pInputModule = reinterpret_cast<const std::uint8_t*>(spirv.data());
    ze_module_handle_t module = nullptr;
    ok(zeModuleCreate(context, device, &description, &module, nullptr));
    return module;
  }

  static ze_kernel_handle_t kernel_of(ze_module_handle_t module, const char* name = "store") {
    const ze_kernel_desc_t description = {ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, name};
    ze_kernel_handle_t kernel = nullptr;
    ok(zeKernelCreate(module, &description, &kernel));
    return kernel;
  }

  /// A kernel that is ready to launch.
  ze_kernel_handle_t kernel(const void* argument, const char* name = "store") {
    ze_kernel_handle_t kernel = kernel_of(module(), name);
    ok(zeKernelSetGroupSize(kernel, 1, 1, 1));
    ok(zeKernelSetArgumentValue(kernel, 0, sizeof(argument), static_cast<void*>(&argument)));
    return kernel;
  }

  static ze_command_list_handle_t launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel) {
    const ze_group_count_t groups = {1, 1, 1};
    ok(zeCommandListAppendLaunchKernel(list, kernel, &groups, nullptr, 0, nullptr));
    return list;
  }

  static void pause() { control().set_paused(true); }

  /// Repeats two calls on two threads, until the driver sees them overlap.
  template <class First, class Second>
  [[noreturn]] static void race(First first, Second second) {
    std::thread([&] {
      for (;;) first();
    }).detach();
    for (;;) second();
  }

  ze_driver_handle_t driver = nullptr;
  ze_device_handle_t device = nullptr;
  ze_device_handle_t peer = nullptr;
  ze_context_handle_t context = nullptr;
};

}  // namespace tideline::test_driver
