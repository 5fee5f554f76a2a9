#include "scheduler/machine/device.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/threading/cpus.h"
#include "devices/discovery.h"

namespace tideline::scheduler {
namespace {

QueueSelector open_queues(DeviceCore& device) {
  try {
    return QueueSelector(device);
  } catch (const Error& error) {
    throw_cannot_open(device.spec(), error);
  }
}

constexpr double kTypicalBandwidth = 25e9;
/// The latency of a transfer between two devices' queues, and of one that the host waits for or
/// has to start.
constexpr double kPeerLatency = 5e-6;
constexpr double kHostLatency = 20e-6;

double lanes_of(const Device& device) {
  constexpr std::size_t kLanesPerGpuUnit = 128;
  const std::size_t units = device.properties().compute_units;
  if (device.executor() == nullptr) return static_cast<double>(units * kLanesPerGpuUnit);
  return static_cast<double>(device.has_own_memory() ? std::min(units, available_cpus()) : units);
}

}  // namespace

Device::Device(const DeviceSpec& spec, const DeviceOptions& options, std::size_t index)
    : DeviceContext(spec, options),
      index_(index),
      wait_domain_(core().backend().wait_domain()),
      stall_guard_(core().backend().stall_guard()),
      executor_(core().backend().executor()),
      memory_set_(core().has_own_memory() ? MemorySet{2} << index % 63 : kHostMemory),
      has_memory_limit_(options.memory_limit != 0),
      checks_accesses_(options.sim.check && spec.backend == Backend::kSim),
      queues_(open_queues(core())),
      lanes_(lanes_of(*this)),
      speed_(policies::DeviceSpeed::of(static_cast<std::uint32_t>(properties().compute_units),
                                       has_own_memory(), executor_ == nullptr)) {}

void Device::launch_here(const backend::Function& function, const Grid& grid,
                         const ArgumentBlock& arguments) {
  if (grid.groups.count() == 0) return;
  core().counters().launches.fetch_add(1, std::memory_order_relaxed);
  executor_->run(function, grid, arguments.data());
}

std::exception_ptr Device::note_fault(const std::function<std::exception_ptr()>& explain) {
  const std::lock_guard lock(mutex_);
  is_lost_.store(true, std::memory_order_relaxed);
  if (!fault_) fault_ = explain();
  return fault_;
}

std::size_t Device::concurrency() const {
  DeviceTimeline& timeline = core().timeline();
  const std::uint64_t ended = timeline.signal().value();
  return std::min<std::size_t>(timeline.last_taken() - ended, properties().compute_units);
}

policies::Link Device::link_to_host() const {
  if (!has_own_memory()) return {};
  if (computes_in_host_memory()) return {.latency = kHostLatency};
  const double measured = link_times(*this).bandwidth();
  return {kHostLatency, measured != 0 ? measured : kTypicalBandwidth};
}

policies::Link Device::link_from(const Device& source) const {
  if (!has_own_memory()) return source.link_to_host();
  if (!source.has_own_memory()) return link_to_host();
  const policies::Link unmeasured = link_between(source.speed(), speed(), can_read(source));
  if (!can_read(source)) return unmeasured;
  const double measured = link_times(source).bandwidth();
  return {kPeerLatency, measured != 0 ? measured : unmeasured.bandwidth};
}

void Device::call_native(const std::function<void(NativeContext&)>& function) {
  const auto give_back = [this](QueueLocals* locals) {
    const std::lock_guard lock(mutex_);
    idle_locals_.emplace_back(locals);
  };
  std::unique_lock lock(mutex_);
  if (idle_locals_.empty()) idle_locals_.push_back(std::make_unique<QueueLocals>());
  const std::unique_ptr<QueueLocals, decltype(give_back)> locals(idle_locals_.back().release(),
                                                                 give_back);
  idle_locals_.pop_back();
  lock.unlock();
  auto context = detail::Internals::make<NativeContext>(spec(), nullptr, *locals);
  function(context);
}

}  // namespace tideline::scheduler
