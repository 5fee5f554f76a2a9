#include <tideline/level_zero.h>

#include "base/errors.h"
#include "devices/backends/level_zero/device.h"
#include "devices/backends/level_zero/queue.h"
#include "devices/user_queues/queue_state.h"

namespace tideline::level_zero {
namespace {

void require_level_zero(const DeviceSpec& device) {
  if (device.backend != Backend::kLevelZero)
    throw_invalid("{} is no Level Zero device", device.name());
}

}  // namespace

DeviceHandles handles(const DeviceContext& device) {
  require_level_zero(device.spec());
  return static_cast<const Device&>(detail::Internals::core(device).backend()).handles();
}

QueueHandles handles(const tideline::Queue& queue) {
  require_level_zero(detail::Internals::state(queue).device().spec());
  return static_cast<const Queue&>(detail::Internals::state(queue).queue().backend()).handles();
}

std::uint64_t append(tideline::Queue& queue,
                     const std::function<void(ze_command_list_handle_t)>& function) {
  require_level_zero(detail::Internals::state(queue).device().spec());
  return detail::Internals::state(queue).submit([&](Encoder& encoder) {
    encoder.native([&](NativeContext& native) { function(native.level_zero_list()); });
  });
}

DeviceSpec find_device(ze_device_handle_t device) {
  DeviceSpec spec{.backend = Backend::kLevelZero};
  for (const InstalledDriver& driver : installed_drivers()) {
    for (const Hardware& whole : driver.devices) {
      if (whole.handle == device) return spec;
      for (std::size_t part = 0; part < whole.sub_devices.size(); ++part) {
        if (whole.sub_devices[part].handle != device) continue;
        return {spec.backend, spec.ordinal, part, whole.sub_devices.size()};
      }
      ++spec.ordinal;
    }
  }
  throw_invalid("{} is not the handle of a Level Zero device", static_cast<void*>(device));
}

std::shared_ptr<Context> make_context(const DeviceSpec& device) {
  require_level_zero(device);
  return Context::create(locate(device).driver);
}

std::shared_ptr<Context> adopt_context(ze_driver_handle_t driver, ze_context_handle_t context) {
  if (context == nullptr) throw_invalid("the Level Zero context to adopt is null");
  for (const InstalledDriver& installed : installed_drivers()) {
    if (installed.handle == driver) return Context::adopt(installed, context);
  }
  throw_invalid("{} is not the handle of a Level Zero driver with a device",
                static_cast<void*>(driver));
}

}  // namespace tideline::level_zero
