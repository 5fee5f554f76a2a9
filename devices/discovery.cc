#include "devices/discovery.h"

#include <set>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "base/process.h"
#include "base/threading/thread_start_scope.h"
#include "devices/backends/cpu/driver.h"
#include "devices/backends/cuda/driver.h"
#include "devices/backends/level_zero/driver.h"
#include "devices/backends/sim/driver.h"
#include "devices/hal/device_list.h"

namespace tideline {
namespace {

constexpr std::pair<Backend, const backend::Driver*> kDrivers[] = {
    {Backend::kCpu, &cpu::kDriver},
    {Backend::kLevelZero, &level_zero::kDriver},
    {Backend::kCuda, &cuda::kDriver},
    {Backend::kSim, &sim::kDriver},
};

const backend::Driver& driver_of(Backend backend) {
  for (const auto& [known, driver] : kDrivers) {
    if (known == backend) return *driver;
  }
  raise(ErrorCode::kUnavailable, "there is no back end \"{}\"", to_string(backend));
}

BackendInfo discover(Backend backend) {
  const ThreadStartScope scope;  // A driver may start threads as it loads.
  BackendInfo info{.backend = backend};
  try {
    for (DeviceProperties& properties : driver_of(backend).discover()) {
      info.devices.push_back({{backend, info.devices.size()}, std::move(properties)});
    }
  } catch (const Error& error) {
    info.problem = error.what();
    log(LogLevel::kInfo, "no {} device: {}", to_string(backend), info.problem);
  }
  return info;
}

/// The back end's devices. If there are none, throws an error that quotes `wanted`.
std::vector<DeviceInfo> require_devices(Backend backend, std::string_view wanted) {
  BackendInfo info = discover(backend);
  if (info.devices.empty()) {
    raise(ErrorCode::kUnavailable, "there is no device \"{}\": {}", wanted, info.problem);
  }
  return std::move(info.devices);
}

/// A device with a problem counts, so that the attempt to open it reports the problem.
bool may_compute(const DeviceInfo& device) {
  return device.properties.compute_queues != 0 || !device.properties.problem.empty();
}

}  // namespace

std::vector<BackendInfo> discover() {
  std::vector<BackendInfo> backends;
  for (const auto& [backend, driver] : kDrivers) backends.push_back(discover(backend));
  return backends;
}

std::vector<DeviceSpec> default_devices() {
  std::vector<DeviceSpec> specs;
  for (const BackendInfo& info : discover()) {
    if (info.backend == Backend::kSim) continue;
    for (const DeviceInfo& device : info.devices) {
      if (may_compute(device)) specs.push_back(device.spec);
    }
  }
  return specs;
}

std::vector<DeviceSpec> select_devices(std::string_view list) {
  std::vector<DeviceSpec> specs;
  std::set<std::pair<Backend, std::size_t>> seen;
  const auto add = [&](DeviceSpec spec, std::size_t parts) {
    if (!seen.emplace(spec.backend, spec.ordinal).second) {
      throw_invalid("the device list \"{}\" has {} twice", list, spec.name());
    }
    spec.parts = parts;
    do {
      specs.push_back(spec);
    } while (++spec.part < parts);
    if (specs.size() > kMaxDevices) {
      throw_invalid("the device list \"{}\" has more than {} devices", list, kMaxDevices);
    }
  };
  for (const DeviceRange& range : parse_device_list(list)) {
    if (range.ordinals) {
      const auto [first, last] = *range.ordinals;
      for (std::size_t i = first; i <= last; ++i) add({range.backend, i}, range.parts);
      continue;
    }
    for (const DeviceInfo& device : require_devices(range.backend, to_string(range.backend))) {
      if (may_compute(device)) add(device.spec, range.parts);
    }
  }
  if (specs.empty()) raise(ErrorCode::kUnavailable, "no device of \"{}\" can compute", list);
  return specs;
}

std::shared_ptr<backend::Device> open_device(const DeviceSpec& spec,
                                             const backend::OpenOptions& options) {
  check_process();
  if (spec.part != 0 && spec.part >= spec.parts) {
    throw_invalid("a device of {} parts has no part {}", spec.parts, spec.part);
  }
  // A sim device exists for every ordinal.
  if (spec.backend != Backend::kSim) {
    const std::vector<DeviceInfo> devices = require_devices(spec.backend, spec.name());
    if (spec.ordinal >= devices.size()) {
      raise(ErrorCode::kUnavailable, "there is no device \"{}\": the last of its kind is {}",
            spec.name(), devices.back().spec.name());
    }
    if (const std::string& problem = devices[spec.ordinal].properties.problem; !problem.empty())
      throw_cannot_open(spec, Error(ErrorCode::kDevice, problem));
  }
  try {
    const ThreadStartScope scope;
    return driver_of(spec.backend).open(spec, options);
  } catch (const Error& error) {
    throw_cannot_open(spec, error);
  }
}

void throw_cannot_open(const DeviceSpec& spec, const Error& reason) {
  throw Error(reason.code(), str_format("cannot open {}: {}", spec.name(), reason.what()),
              reason.cause());
}

}  // namespace tideline
