#include "scheduler/execution/device.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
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

}  // namespace

Device::Device(const DeviceSpec& spec, const DeviceOptions& options, std::size_t index)
    : DeviceContext(spec, options),
      index_(index),
      wait_domain_(core().backend().wait_domain()),
      stall_guard_(core().backend().stall_guard()),
      executor_(core().backend().executor()),
      memory_set_(core().has_own_memory() ? MemorySet{2} << index % 63 : kHostMemory),
      checks_accesses_(options.sim.check && spec.backend == Backend::kSim),
      queues_(open_queues(core())) {
  if (!core().has_own_memory()) return;
  memory_ = std::make_shared<MemorySpace>(*this, core().memory(), options.memory_limit != 0);
  core().memory().set_pressure_handler(memory_);
}

void Device::launch_here(const backend::Function& function, const Grid& grid,
                         const ArgumentBlock& arguments) {
  if (grid.groups.count() == 0) return;
  core().counters().launches.fetch_add(1, std::memory_order_relaxed);
  executor_->run(function, grid, arguments.data());
}

std::exception_ptr Device::note_fault(const std::exception_ptr& fault) {
  constexpr std::size_t kMostNamed = 8;
  const std::lock_guard lock(mutex_);
  if (fault_) return fault_;
  is_lost_.store(true, std::memory_order_relaxed);
  const std::vector<OpRef> ops = outstanding_ops();
  std::string names;
  for (const OpRef& op : std::span(ops).first(std::min(ops.size(), kMostNamed))) {
    names += (names.empty() ? "" : ", ") + op->label();
  }
  if (ops.size() > kMostNamed) names += str_format(" and {} more", ops.size() - kMostNamed);
  return fault_ = std::make_exception_ptr(
             Error(code_of(fault),
                   str_format("{}. The fault came with this in flight: {}. "
                              "RuntimeOptions::synchronous pins it on one task",
                              describe(fault), names),
                   fault));
}

std::vector<OpRef> Device::outstanding_ops() {
  std::vector<OpRef> ops;
  core().timeline().for_each_outstanding([&](PendingValue& pending_value) {
    // The user's own queues have work on this timeline too.
    if (auto* op = dynamic_cast<Op*>(&static_cast<Work&>(pending_value))) ops.emplace_back(*op);
  });
  return ops;
}

const LinkSpeed& Device::link_speed() {
  std::call_once(link_measured_, [&] {
    if (memory_) link_speed_ = measure_link(core());
  });
  return link_speed_;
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
