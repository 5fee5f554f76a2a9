#include "devices/backends/cpu/device.h"

#include <fstream>
#include <string>
#include <utility>

#include <unistd.h>

#include "base/errors.h"
#include "devices/backends/cpu/kernels/functions.h"
#include "devices/backends/cpu/queue.h"
#include "devices/hal/host_memory.h"

namespace tideline::cpu {
namespace {

constexpr char kDomain = 0;

std::string cpu_info(const std::string& key, const char* otherwise) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(key) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return otherwise;
}

}  // namespace

DeviceProperties host_properties(std::size_t threads) {
  constexpr std::size_t kMaxGroups = (std::size_t{1} << 31) - 1;
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return {.name = cpu_info("model name", "CPU"),
          .vendor = cpu_info("vendor_id", "unknown"),
          .type = DeviceType::kCpu,
          .global_memory = memory,
          .local_memory = kLocalMemory,
          .max_allocation = memory,
          .max_group_size = kMaxGroupSize,
          .max_group_extent = {kMaxGroupSize, kMaxGroupSize, kMaxGroupSize},
          .max_groups = {kMaxGroups, 65535, 65535},
          .compute_units = threads,
          .sub_group_sizes = {1},
          .compute_queues = threads,
          .fp16 = true,
          .fp64 = true,
          .atomics64 = true,
          .device_memory = true,
          .host_memory = true,
          .shared_memory = true,
          .integrated = true};
}

Device::Device(DeviceProperties properties)
    : properties_(std::move(properties)),
      pool_(std::make_shared<WorkerPool>(properties_.compute_units)) {}

const void* Device::wait_domain() const { return &kDomain; }

const void* Device::function_domain() const { return &kDomain; }

void* Device::allocate(std::size_t bytes, std::size_t alignment, MemoryKind) {
  // The system might overcommit, and then kill the process when it touches the memory.
  if (bytes > properties_.max_allocation) {
    raise(ErrorCode::kOutOfMemory, "the host cannot give {} bytes: it has {}", bytes,
          properties_.max_allocation);
  }
  return host_memory::allocate(bytes, alignment);
}

void Device::deallocate(void* block, MemoryKind) noexcept { host_memory::deallocate(block); }

std::unique_ptr<backend::Queue> Device::create_queue(const QueueOptions& options) {
  return make_queue(pool_, options.priority);
}

std::optional<backend::Functions> Device::load(const Image& image, bool checks_bounds) {
  return load_functions(image, checks_bounds);
}

}  // namespace tideline::cpu
