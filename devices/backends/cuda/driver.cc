#include "devices/backends/cuda/driver.h"

#include "base/errors.h"
#include "devices/backends/cuda/device.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {
namespace {

std::vector<DeviceProperties> discover() {
  const CUresult started = api().cuInit(0);
  if (started != CUDA_SUCCESS && started != CUDA_ERROR_NO_DEVICE) {
    raise(ErrorCode::kUnavailable, "NVIDIA's driver failed to start: {}", to_string(started));
  }
  int count = 0;
  if (started == CUDA_SUCCESS) TIDELINE_CUDA(cuDeviceGetCount, &count);
  if (count == 0) raise(ErrorCode::kUnavailable, "NVIDIA's driver is installed, and sees no GPU");

  std::vector<DeviceProperties> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    try {
      CUdevice device = 0;
      TIDELINE_CUDA(cuDeviceGet, &device, ordinal);
      devices.push_back(query_properties(device));
    } catch (const Error& error) {
      devices.push_back({.type = DeviceType::kGpu, .problem = error.what()});
    }
  }
  return devices;
}

std::shared_ptr<backend::Device> open(const DeviceSpec& spec, const backend::OpenOptions&) {
  return std::make_shared<Device>(spec);
}

}  // namespace

const backend::Driver kDriver = {discover, open};

}  // namespace tideline::cuda
