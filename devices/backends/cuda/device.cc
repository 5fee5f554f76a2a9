#include "devices/backends/cuda/device.h"

#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/threading/thread_start_scope.h"
#include "devices/backends/cuda/context/stall.h"
#include "devices/backends/cuda/kernels/functions.h"
#include "devices/backends/cuda/kernels/module.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/backends/cuda/queue.h"
#include "devices/backends/cuda/recording.h"

namespace tideline::cuda {
namespace {

constexpr std::size_t kDriverAlignment = 256;

/// The driver maps streams onto 8 hardware queues by default, which fit the compute and copy
/// queues. Twice as many gain 7% on a tiled Cholesky, but streams that share a hardware queue block
/// each other.
constexpr std::size_t kComputeQueues = 4;

/// The first with atomics on doubles and arithmetic on halves, which portable kernels may use.
constexpr int kLeastArchitecture = 60;

}  // namespace

DeviceProperties query_properties(CUdevice device) {
  const auto get = [&](CUdevice_attribute attribute) {
    return device_attribute(device, attribute);
  };
  std::array<char, 256> name{};
  TIDELINE_CUDA(cuDeviceGetName, name.data(), name.size() - 1, device);
  if (const int architecture = architecture_of(device); architecture < kLeastArchitecture) {
    raise(ErrorCode::kUnavailable, "{} is sm_{}, and Tideline needs sm_{} or later", name.data(),
          architecture, kLeastArchitecture);
  }
  const int version = driver_version();
  std::size_t memory = 0;
  TIDELINE_CUDA(cuDeviceTotalMem, &memory, device);
  CUuuid uuid{};
  TIDELINE_CUDA(cuDeviceGetUuid, &uuid, device);

  DeviceProperties properties{
      .name = name.data(),
      .vendor = "NVIDIA",
      .type = DeviceType::kGpu,
      .driver_version = str_format("CUDA {}.{}", version / 1000, version % 1000 / 10),
      .global_memory = memory,
      .local_memory = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .max_allocation = memory,
      .max_group_size = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .max_group_extent = {get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                           get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                           get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
      .max_groups = {get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                     get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                     get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
      .compute_units = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .sub_group_sizes = {get(CU_DEVICE_ATTRIBUTE_WARP_SIZE)},
      .compute_queues = kComputeQueues,
      .copy_queues = get(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT),
      .fp16 = true,
      .fp64 = true,
      .atomics64 = true,
      .device_memory = true,
      .host_memory = true,
      .shared_memory = get(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY) != 0,
      .integrated = get(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0};
  std::memcpy(properties.uuid.data(), uuid.bytes, sizeof(uuid.bytes));
  return properties;
}

Device::Device(const DeviceSpec& spec)
    : context_(std::make_shared<Context>(spec)),
      executors_(std::make_shared<resident::Executors>(context_)),
      control_kernels_(std::make_shared<ControlKernels>(context_)),
      properties_(query_properties(context_->device())) {
  properties_.compute_units = context_->multiprocessors();
}

DriverStallGuard* Device::stall_guard() const { return &driver_stall_guard; }

bool Device::enable_access(backend::Device& peer) {
  const Context& other = *static_cast<Device&>(peer).context_;
  if (other.device() == context_->device()) return true;
  int possible = 0;
  TIDELINE_CUDA(cuDeviceCanAccessPeer, &possible, context_->device(), other.device());
  if (possible == 0) return false;
  const CurrentContext current(context_->primary());
  const CUresult result = api().cuCtxEnablePeerAccess(other.primary(), 0);
  return result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

void* Device::allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) {
  const std::size_t padded = bytes + (alignment > kDriverAlignment ? alignment : 0);
  const CurrentContext current(context_->primary());
  CUdeviceptr base = 0;
  CUresult result = CUDA_SUCCESS;
  if (kind == MemoryKind::kDevice) {
    result = api().cuMemAlloc(&base, padded);
  } else if (kind == MemoryKind::kShared) {
    result = api().cuMemAllocManaged(&base, padded, CU_MEM_ATTACH_GLOBAL);
  } else {
    void* pinned = nullptr;
    result = api().cuMemHostAlloc(&pinned, padded, CU_MEMHOSTALLOC_PORTABLE);
    base = reinterpret_cast<CUdeviceptr>(pinned);
  }
  if (result != CUDA_SUCCESS)
    throw_status(result, str_format("allocating {} bytes", bytes).c_str());

  auto* block = reinterpret_cast<void*>(round_up(base, alignment));
  const std::lock_guard lock(mutex_);
  bases_.emplace(block, reinterpret_cast<void*>(base));
  return block;
}

void Device::deallocate(void* block, MemoryKind kind) noexcept {
  std::unique_lock lock(mutex_);
  void* base = bases_.extract(block).mapped();
  lock.unlock();
  const CurrentContext current(context_->primary());
  const Stall stall;
  if (kind == MemoryKind::kHost) {
    TIDELINE_CUDA_RELEASE(cuMemFreeHost, base);
  } else {
    TIDELINE_CUDA_RELEASE(cuMemFree, reinterpret_cast<CUdeviceptr>(base));
  }
}

std::unique_ptr<backend::Queue> Device::create_queue(const QueueOptions& options) {
  const ThreadStartScope scope;
  return std::make_unique<Queue>(context_, copy_kernel_, options.priority);
}

std::unique_ptr<backend::Recording> Device::create_recording(const ReplayOptions& options) {
  return std::make_unique<Recording>(executors_, control_kernels_, copy_kernel_, options);
}

bool Device::can_replay_for(backend::Device& peer) {
  // Loading stalls the driver, which is allowed now and not while a graph is built.
  for (Device* device : {this, &static_cast<Device&>(peer)}) {
    device->copy_kernel_->load(device->context_);
    device->control_kernels_->load();
  }
  return true;
}

std::optional<backend::Functions> Device::load(const Image& image, bool checks_bounds) {
  copy_kernel_->load(context_);  // The driver stalls now anyway, which a transfer could not afford.
  return load_functions(context_, image, checks_bounds);
}

}  // namespace tideline::cuda
