#include <ostream>

#include <tideline/device_info.h>

#include "base/errors.h"

namespace tideline {

const char* to_string(Backend backend) {
  switch (backend) {
    case Backend::kCpu:
      return "cpu";
    case Backend::kSim:
      return "sim";
    case Backend::kLevelZero:
      return "ze";
    case Backend::kCuda:
      return "cuda";
  }
  return "unknown";
}

const char* to_string(DeviceType type) {
  switch (type) {
    case DeviceType::kCpu:
      return "CPU";
    case DeviceType::kGpu:
      return "GPU";
    case DeviceType::kFpga:
      return "FPGA";
    case DeviceType::kMca:
      return "MCA";
    case DeviceType::kVpu:
      return "VPU";
  }
  return "unknown";
}

std::string DeviceSpec::name() const {
  std::string result = to_string(backend);
  if (backend != Backend::kCpu || ordinal != 0) result += str_format(":{}", ordinal);
  if (parts != 0) result += str_format(".{}", part);
  return result;
}

std::ostream& operator<<(std::ostream& out, const DeviceSpec& spec) { return out << spec.name(); }

}  // namespace tideline
