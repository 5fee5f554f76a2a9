#include "devices/backends/sim/device.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "base/errors.h"
#include "base/registry.h"
#include "base/threading/cpus.h"
#include "devices/backends/cpu/queue.h"

namespace tideline::sim {
namespace {

constexpr char kDomain = 0;
constexpr std::size_t kComputeQueues = 2;
constexpr std::size_t kCopyQueues = 2;

/// New memory holds this byte, so that reading what nobody wrote gives no plausible zero.
constexpr int kGarbage = 0xA5;

}  // namespace

DeviceProperties properties() {
  // With a thread for each queue, a slow one holds up no other.
  DeviceProperties result =
      cpu::host_properties(std::max(available_cpus(), kComputeQueues + kCopyQueues));
  result.name = "Simulated GPU";
  result.vendor = "Tideline";
  result.compute_queues = kComputeQueues;
  result.copy_queues = kCopyQueues;
  result.integrated = false;
  return result;
}

Device::Device(const DeviceSpec& spec, const SimOptions& options)
    : cpu::Device(sim::properties()), spec_(spec), name_(spec.name()), options_(options) {
  Registry<Device>::add(*this);
}

Device::~Device() { Registry<Device>::remove(*this); }

DriverStallGuard* Device::stall_guard() const {
  static constinit DriverStallGuard stall_guard;
  return &stall_guard;
}

const void* Device::wait_domain() const { return &kDomain; }

void* Device::allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) {
  void* block = cpu::Device::allocate(bytes, alignment, kind);
  if (kind == MemoryKind::kDevice) {
    const std::lock_guard lock(mutex_);
    blocks_.emplace(static_cast<std::byte*>(block) + bytes, block);
  }
  return std::memset(block, kGarbage, bytes);
}

void Device::deallocate(void* block, MemoryKind kind) noexcept {
  if (kind == MemoryKind::kDevice) {
    const std::lock_guard lock(mutex_);
    blocks_.erase(blocks_.upper_bound(block));
  }
  cpu::Device::deallocate(block, kind);
}

bool Device::owns(const void* pointer) const {
  const std::lock_guard lock(mutex_);
  const auto block = blocks_.upper_bound(pointer);
  return block != blocks_.end() && block->second <= pointer;
}

void Device::damage_if_from_peer(const StridedCopy& copy) const {
  Registry<Device>::for_each([&](const Device& other) {
    if (&other != this && other.owns(copy.from))
      static_cast<std::byte*>(copy.to)[copy.width / 2] ^= std::byte{1};
  });
}

void Device::occupy(std::chrono::nanoseconds duration) {
  std::unique_lock lock(mutex_);
  const auto end = busy_until_ = std::max(busy_until_, std::chrono::steady_clock::now()) + duration;
  lock.unlock();
  std::this_thread::sleep_until(end);
}

std::function<void()> Device::decide(const SimCommand& command, std::chrono::microseconds delay) {
  const SimFault fault = options_.inject ? options_.inject(command) : SimFault::kNone;
  if (fault == SimFault::kRefuse)
    raise(ErrorCode::kDevice, "the driver refused it (an injected fault)");
  const auto duration = options_.duration ? options_.duration(command) : std::chrono::nanoseconds();
  return [this, fault, delay, duration] {
    std::this_thread::sleep_for(delay);
    if (duration.count() > 0) occupy(duration);
    if (fault == SimFault::kLoseDevice) is_lost_.store(true);
    if (is_lost_.load()) raise(ErrorCode::kDevice, "{} is lost (an injected fault)", name_);
  };
}

std::unique_ptr<backend::Queue> Device::create_queue(const QueueOptions& options) {
  cpu::QueueHooks hooks;
  if (options_.max_delay.count() > 0 || options_.inject || options_.duration) {
    std::seed_seq seeds{options_.seed, options_.seed >> 32, spec_.ordinal, spec_.part, queues_++};
    hooks.on_command = [this, random = std::minstd_rand(seeds)](std::string_view kernel,
                                                                std::size_t work_items) mutable {
      std::uniform_int_distribution<std::int64_t> delays(0, options_.max_delay.count());
      return decide({name_, kernel, work_items}, std::chrono::microseconds(delays(random)));
    };
  }
  if (options_.corrupt_peer_copies) {
    hooks.after_copy = [this](const StridedCopy& copy) { damage_if_from_peer(copy); };
  }
  return cpu::make_queue(pool(), options.priority, std::move(hooks));
}

}  // namespace tideline::sim
