#include "devices/backends/level_zero/driver.h"

#include <memory>
#include <vector>

#include "base/errors.h"
#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/device.h"
#include "devices/backends/level_zero/loader/installation.h"

namespace tideline::level_zero {
namespace {

std::vector<DeviceProperties> discover() {
  std::vector<DeviceProperties> devices;
  for (const InstalledDriver& driver : installed_drivers()) {
    for (const Hardware& device : driver.devices) devices.push_back(device.properties);
  }
  return devices;
}

std::shared_ptr<backend::Device> open(const DeviceSpec& spec, const backend::OpenOptions& options) {
  const auto [driver, hardware] = locate(spec);
  const std::shared_ptr<Context>& chosen = options.level_zero_context;
  if (chosen && &chosen->driver() != &driver) {
    throw_invalid("{} is under another driver than the context that it was given", spec.name());
  }
  return std::make_shared<Device>(chosen ? chosen : Context::shared(driver), hardware);
}

}  // namespace

const backend::Driver kDriver = {discover, open};

}  // namespace tideline::level_zero
