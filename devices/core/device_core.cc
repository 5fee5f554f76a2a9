#include "devices/core/device_core.h"

#include <utility>

#include "base/logging.h"

namespace tideline {

DeviceCore::DeviceCore(const DeviceSpec& spec, std::shared_ptr<backend::Device> device,
                       const DeviceOptions& options)
    : spec_(spec),
      name_(spec.name()),
      device_(std::move(device)),
      memory_(std::make_shared<DeviceMemory>(spec, device_, options.allocator,
                                             has_own_memory() ? options.memory_limit : 0)),
      checks_bounds_(options.check_bounds || spec.backend == Backend::kSim),
      timeline_(options.signal) {
  log(LogLevel::kInfo, "opened {}: {}", name_, properties().name);
}

}  // namespace tideline
