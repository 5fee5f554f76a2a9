#include "devices/backends/sim/driver.h"

#include "devices/backends/sim/device.h"

namespace tideline::sim {
namespace {

std::vector<DeviceProperties> discover() { return {properties()}; }

std::shared_ptr<backend::Device> open(const DeviceSpec& spec, const backend::OpenOptions& options) {
  return std::make_shared<Device>(spec, options.sim);
}

}  // namespace

const backend::Driver kDriver = {discover, open};

}  // namespace tideline::sim
