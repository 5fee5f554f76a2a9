#include "devices/backends/level_zero/loader/installation.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include <dlfcn.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif
#include <link.h>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/thread_start_scope.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

/// The file of a driver that the loader has opened, or "". This tells "no driver" from "no driver
/// starts", for which the loader gives the same result.
std::string opened_driver() {
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &files);
  for (const std::string& file : files) {
    void* library = file.empty() ? nullptr : dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    // The loader and its layers export such tables too, but also a version function.
    const bool is_driver = dlsym(library, "zeGetGlobalProcAddrTable") != nullptr &&
                           dlsym(library, "zelLoaderGetVersion") == nullptr &&
                           dlsym(library, "zelLoaderGetVersions") == nullptr;
    dlclose(library);
    if (is_driver) return file;
  }
  return "";
}

/// Old drivers start only through `zeInit`, and future drivers may start only through
/// `zeInitDrivers`.
std::vector<ze_driver_handle_t> start_drivers() {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler unwatched;  // A loader that finds no driver leaks its own tables.
#endif
  std::vector<ze_driver_handle_t> handles;
  const ze_result_t result = api().zeInit(0);
  if (result == ZE_RESULT_SUCCESS) handles = TIDELINE_ZE_LIST(zeDriverGet, ze_driver_handle_t{});

  if (api().zeInitDrivers != nullptr) {
    auto all = typed<ze_init_driver_type_desc_t>(ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC);
    all.flags = UINT32_MAX;
    std::uint32_t count = 0;
    if (api().zeInitDrivers(&count, nullptr, &all) == ZE_RESULT_SUCCESS && count != 0) {
      std::vector<ze_driver_handle_t> more(count);
      TIDELINE_ZE_CALL(zeInitDrivers, &count, more.data(), &all);
      more.resize(count);
      for (ze_driver_handle_t handle : more) {
        if (std::ranges::count(handles, handle) == 0) handles.push_back(handle);
      }
    }
  }
  if (!handles.empty()) return handles;

  const std::string file = opened_driver();
  if (file.empty()) {
    raise(ErrorCode::kUnavailable, "the Level Zero loader is installed, and found no driver");
  }
  raise(ErrorCode::kUnavailable,
        "the Level Zero driver {} failed to start ({}); it may have no device, or no permission to "
        "open one",
        file, to_string(result));
}

/// One device that fails does not hide the others. A driver whose devices all fail has failed.
InstalledDriver inspect_driver(ze_driver_handle_t handle) {
  InstalledDriver driver{.handle = handle, .features = query_features(handle)};
  for (ze_device_handle_t device : TIDELINE_ZE_LIST(zeDeviceGet, ze_device_handle_t{}, handle)) {
    try {
      driver.devices.push_back(inspect(driver.features, device));
    } catch (const Error& error) {
      driver.devices.push_back(
          {.handle = device, .properties = {.type = DeviceType::kGpu, .problem = error.what()}});
    }
  }
  const auto has_failed = [](const Hardware& device) { return !device.properties.problem.empty(); };
  if (!driver.devices.empty() && std::ranges::all_of(driver.devices, has_failed))
    throw Error(ErrorCode::kDevice, driver.devices.front().properties.problem);
  return driver;
}

/// One driver that fails does not hide the devices of the others.
std::vector<InstalledDriver> inspect_drivers() {
  const ThreadStartScope scope;
  std::vector<InstalledDriver> drivers;
  std::string problem;
  for (ze_driver_handle_t handle : start_drivers()) {
    try {
      InstalledDriver driver = inspect_driver(handle);
      if (!driver.devices.empty()) drivers.push_back(std::move(driver));
    } catch (const Error& error) {
      problem = str_format("a Level Zero driver failed to start: {}", error.what());
    }
  }
  if (drivers.empty()) {
    throw Error(ErrorCode::kUnavailable,
                problem.empty() ? "the Level Zero drivers have no device" : problem);
  }
  if (!problem.empty()) log(LogLevel::kWarning, "{}", problem);
  return drivers;
}

/// `spec` names a part of a split into two or more.
const Hardware& part_of(const Hardware& whole, const DeviceSpec& spec) {
  if (spec.parts > whole.sub_devices.size()) {
    raise(
        ErrorCode::kUnavailable,
        "ze:{} cannot be split into {} parts: it has {} sub-devices. A GPU's tiles are "
        "sub-devices under ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE, and otherwise devices of their own",
        spec.ordinal, spec.parts, whole.sub_devices.size());
  }
  if (spec.part >= spec.parts)
    throw_invalid("a device of {} parts has no part {}", spec.parts, spec.part);
  return whole.sub_devices[spec.part];
}

}  // namespace

const std::vector<InstalledDriver>& installed_drivers() {
  // Never destroyed, because contexts refer to the drivers and may be static themselves.
  static const auto* drivers = new std::vector(inspect_drivers());
  return *drivers;
}

Location locate(const DeviceSpec& spec) {
  std::size_t index = spec.ordinal;
  for (const InstalledDriver& driver : installed_drivers()) {
    if (index < driver.devices.size()) {
      const Hardware& whole = driver.devices[index];
      return {driver, spec.parts <= 1 ? whole : part_of(whole, spec)};
    }
    index -= driver.devices.size();
  }
  raise(ErrorCode::kUnavailable, "there is no device \"ze:{}\"", spec.ordinal);
}

}  // namespace tideline::level_zero
