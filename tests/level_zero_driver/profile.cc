#include "tests/level_zero_driver/profile.h"

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include <dlfcn.h>

namespace tideline::test_driver {
namespace {

constexpr ze_command_queue_group_property_flags_t kCopy = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
constexpr auto kCompute = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | kCopy;

Profile find_profile(const std::string& name) {
  const DeviceModel discrete{.sub_devices = 2, .queue_groups = {kCompute, kCopy}};
  const DeviceModel old{.queue_groups = {kCopy, kCompute}};
  const DeviceModel integrated{.integrated = true, .queue_groups = {kCompute}};
  const auto accelerator = [](ze_device_type_t type,
                              ze_command_queue_group_property_flags_t group) {
    return DeviceModel{
        .type = type, .has_doubles = type != ZE_DEVICE_TYPE_FPGA, .queue_groups = {group}};
  };

  if (name == "new") return {.devices = {discrete, discrete}};
  if (name == "old") return {ZE_API_VERSION_1_3, {old, old}, Peers::kWork, 32};
  if (name == "no_peer") return {.devices = {discrete, discrete}, .peers = Peers::kNone};
  if (name == "corrupt_peer") return {.devices = {discrete, discrete}, .peers = Peers::kCorrupt};
  if (name == "integrated") return {ZE_API_VERSION_1_9, {integrated, integrated}, Peers::kNone, 36};
  if (name == "no_doubles")
    return {.devices = {{.has_doubles = false, .queue_groups = {kCompute, kCopy}}}};
  if (name == "two_drivers") {
    if (driver_index() == 0) return {.devices = {discrete}};
    return {ZE_API_VERSION_1_9, {integrated}, Peers::kNone, 36};
  }
  if (name == "all_types") {
    return {.devices = {discrete, accelerator(ZE_DEVICE_TYPE_VPU, kCopy),
                        accelerator(ZE_DEVICE_TYPE_CPU, kCompute),
                        accelerator(ZE_DEVICE_TYPE_FPGA, kCompute),
                        accelerator(ZE_DEVICE_TYPE_MCA, kCopy)},
            .peers = Peers::kNone};
  }
  if (name == "broken") return {.starts = false};
  std::fprintf(stderr, "test driver: there is no profile \"%s\"\n", name.c_str());
  std::abort();
}

}  // namespace

const Profile& profile() {
  const char* name = std::getenv("TIDELINE_TEST_DRIVER");
  // Never destroyed, like all of the driver's state: calls may come while the process exits.
  static const auto* chosen = new Profile(find_profile(name != nullptr ? name : "new"));
  return *chosen;
}

std::uint32_t driver_index() {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&driver_index), &library);
  return std::string_view(library.dli_fname).ends_with("second_driver.so") ? 1 : 0;
}

}  // namespace tideline::test_driver
