#include "devices/backends/cuda/context/context.h"

#include <map>

#include "base/errors.h"
#include "devices/backends/cuda/context/stall.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {
namespace {

GpuLoad& load_of(CUdevice device) {
  // Never destroyed, as queues may work until the process ends.
  static auto& mutex = *new std::mutex;
  static auto& loads = *new std::map<CUdevice, GpuLoad>;
  const std::lock_guard lock(mutex);
  return loads[device];
}

}  // namespace

CurrentContext::CurrentContext(CUcontext context) noexcept : context_(context) {
  api().cuCtxGetCurrent(&previous_);
  if (previous_ != context_) api().cuCtxPushCurrent(context_);
}

CurrentContext::~CurrentContext() {
  if (previous_ != context_) api().cuCtxPopCurrent(&context_);
}

std::size_t device_attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  TIDELINE_CUDA(cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

unsigned memory_type_of(const void* pointer) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = kPageable;
  void* result = &type;
  const CUresult status =
      api().cuPointerGetAttributes(1, &attribute, &result, reinterpret_cast<CUdeviceptr>(pointer));
  return status == CUDA_SUCCESS ? type : kPageable;
}

int architecture_of(CUdevice device) {
  return static_cast<int>(
      10 * device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
      device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
}

Context::Context(const DeviceSpec& spec) {
  TIDELINE_CUDA(cuDeviceGet, &device_, static_cast<int>(spec.ordinal));
  TIDELINE_CUDA(cuDevicePrimaryCtxRetain, &handle_, device_);
  primary_ = {handle_, ReleasePrimary{device_}};
  gpu_load_ = &load_of(device_);
  multiprocessors_ = device_attribute(device_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  max_pitch_ = device_attribute(device_, CU_DEVICE_ATTRIBUTE_MAX_PITCH);
  if (spec.parts != 0) split(spec);
  chains_ = std::make_unique<bursts::Chains>(handle_);
}

/// The driver rounds a part's size up and keeps clusters whole, so fewer parts may fit than a
/// division says. This function takes the largest size that gives enough parts. The same request
/// gives the same disjoint parts each time, so each context can split for itself.
void Context::split(const DeviceSpec& spec) {
  CUdevResource whole{};
  TIDELINE_CUDA(cuDeviceGetDevResource, device_, &whole, CU_DEV_RESOURCE_TYPE_SM);
  auto parts = static_cast<unsigned>(spec.parts);
  unsigned size = whole.sm.smCount / parts;
  for (; size != 0; --size) {
    unsigned fitting = 0;
    if (api().cuDevSmResourceSplitByCount(nullptr, &fitting, &whole, nullptr, 0, size) ==
            CUDA_SUCCESS &&
        fitting >= parts) {
      break;
    }
  }
  if (size == 0) {
    throw_invalid(
        "cuda:{} cannot be split into {} parts: its {} multiprocessors do not make that many",
        spec.ordinal, spec.parts, whole.sm.smCount);
  }

  std::vector<CUdevResource> resources(parts);
  TIDELINE_CUDA(cuDevSmResourceSplitByCount, resources.data(), &parts, &whole, nullptr, 0, size);
  CUdevResourceDesc description = nullptr;
  TIDELINE_CUDA(cuDevResourceGenerateDesc, &description, &resources[spec.part], 1);
  CUgreenCtx green = nullptr;
  TIDELINE_CUDA(cuGreenCtxCreate, &green, description, device_, CU_GREEN_CTX_DEFAULT_STREAM);
  green_.reset(green);
  TIDELINE_CUDA(cuCtxFromGreenCtx, &handle_, green);
  multiprocessors_ = resources[spec.part].sm.smCount;
}

Context::~Context() {
  for (const std::vector<CUevent>& events : spare_events_) {
    for (CUevent event : events) TIDELINE_CUDA_RELEASE(cuEventDestroy, event);
  }
  {
    const CurrentContext current(handle_);
    chains_.reset();
  }
  const CurrentContext current(primary());
  if (placeholder_ == 0) return;
  const Stall stall;
  TIDELINE_CUDA_RELEASE(cuMemFree, placeholder_);
}

CUdeviceptr Context::placeholder() {
  const CurrentContext current(primary());
  const std::lock_guard lock(mutex_);
  if (placeholder_ != 0) return placeholder_;
  TIDELINE_CUDA(cuMemAlloc, &placeholder_, 8);
  // Nothing needs its value, but compute-sanitizer reports a copy of bytes that were never written.
  TIDELINE_CUDA(cuMemsetD32Async, placeholder_, 0, 2, create_stream().get());
  return placeholder_;
}

void Context::ReleasePrimary::operator()(CUcontext) const {
  TIDELINE_CUDA_RELEASE(cuDevicePrimaryCtxRelease, device);
}

void Context::DestroyGreen::operator()(CUgreenCtx context) const {
  TIDELINE_CUDA_RELEASE(cuGreenCtxDestroy, context);
}

void DestroyStream::operator()(CUstream stream) const {
  TIDELINE_CUDA_RELEASE(cuStreamDestroy, stream);
}

Stream Context::create_stream(QueuePriority priority) const {
  const CurrentContext current(handle_);
  int rank = 0;
  if (priority != QueuePriority::kNormal) {
    int lowest = 0;
    int highest = 0;
    TIDELINE_CUDA(cuCtxGetStreamPriorityRange, &lowest, &highest);
    rank = priority == QueuePriority::kHigh ? highest : lowest;
  }
  const Stall stall;
  CUstream stream = nullptr;
  if (green_) {
    TIDELINE_CUDA(cuGreenCtxStreamCreate, &stream, green_.get(), CU_STREAM_NON_BLOCKING, rank);
  } else {
    TIDELINE_CUDA(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, rank);
  }
  return Stream(stream);
}

CUevent Context::take_event(EventUse use) {
  CUevent event = nullptr;
  const std::lock_guard lock(mutex_);
  std::vector<CUevent>& spares = spare_events_[static_cast<std::size_t>(use)];
  if (spares.empty()) {
    const CurrentContext current(handle_);
    const unsigned flags = use == EventUse::kSleeping ? CU_EVENT_BLOCKING_SYNC : CU_EVENT_DEFAULT;
    TIDELINE_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING | flags);
  } else {
    event = spares.back();
    spares.pop_back();
  }
  return event;
}

void Context::give_back(CUevent event, EventUse use) {
  const std::lock_guard lock(mutex_);
  spare_events_[static_cast<std::size_t>(use)].push_back(event);
}

}  // namespace tideline::cuda
