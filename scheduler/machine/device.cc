#include "scheduler/machine/device.h"

#include <utility>

#include "base/errors.h"
#include "devices/core/peers.h"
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

policies::DeviceSpeed typical_speed(const Device& device) {
  auto speed =
      policies::DeviceSpeed::of(static_cast<std::uint32_t>(device.properties().compute_units),
                                device.has_own_memory(), device.executor() == nullptr);
  if (device.has_own_memory())
    speed.to_host = {kTypicalLink.latency, kTypicalLink.bytes_per_second};
  return speed;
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
      typical_speed_(typical_speed(*this)) {}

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

void Device::measure_link() {
  if (!has_own_memory()) return;
  std::call_once(link_measured_, [&] {
    const LinkSpeed link = tideline::measure_link(core());
    measured_speed_ = typical_speed_;
    measured_speed_.to_host = {link.latency, link.bytes_per_second};
    speed_.store(&measured_speed_, std::memory_order_release);
  });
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
