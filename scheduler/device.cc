#include "scheduler/device.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace tideline::scheduler {
namespace {

constexpr std::size_t kMaxComputeQueues = 4;

}  // namespace

Device::Device(const DeviceSpec& spec, const DeviceOptions& options, std::size_t index)
    : DeviceContext(spec, options),
      index_(index),
      wait_domain_(core().backend().wait_domain()),
      executor_(core().backend().executor()),
      memory_set_(core().has_own_memory() ? MemorySet{2} << index % 63 : kHostMemory),
      checks_accesses_(options.sim.check && spec.backend == Backend::kSim) {
  if (properties().compute_queues == 0) {
    raise(ErrorCode::kUnavailable, "{} has no compute queue, so it cannot run tasks", name());
  }
  if (!core().has_own_memory()) return;
  memory_ = std::make_shared<MemorySpace>(*this, core().memory(), options.memory_limit != 0);
  core().memory().set_tenant(memory_);

  const auto add_queue = [&](QueueKind kind) {
    return queues_.emplace_back(std::make_unique<DeviceQueue>(core(), QueueOptions{.kind = kind}))
        .get();
  };
  compute_queues_ = std::min(properties().compute_queues, kMaxComputeQueues);
  while (queues_.size() < compute_queues_) add_queue(QueueKind::kCompute);
  copy_in_ = add_queue(QueueKind::kCopy);
  copy_out_ = add_queue(QueueKind::kCopy);
  for (Siding& siding : sidings_) siding.queue = add_queue(QueueKind::kCopy);
}

DeviceQueue& Device::copy_queue_for(DeviceQueue& direct, std::span<const QueuePoint> waits) {
  const auto wait = std::ranges::find_if(waits, [&](const QueuePoint& point) {
    return point.queue != &direct && point.value > point.queue->last_ended();
  });
  if (wait == waits.end()) return direct;
  // It goes behind what it has to wait for anyway, or else where the least is in its way.
  Siding& best = *std::ranges::min_element(sidings_, {}, [&](const Siding& siding) {
    const bool is_in_line = siding.awaited.load(std::memory_order_relaxed) == wait->queue &&
                            siding.value.load(std::memory_order_relaxed) <= wait->value;
    return is_in_line || siding.queue == wait->queue ? 0 : 1 + siding.queue->load();
  });
  best.awaited.store(wait->queue, std::memory_order_relaxed);
  best.value.store(wait->value, std::memory_order_relaxed);
  return *best.queue;
}

DeviceQueue& Device::queue_for(Route route, std::span<const QueuePoint> waits) {
  if (route != Route::kCompute)
    return copy_queue_for(route == Route::kCopyIn ? *copy_in_ : *copy_out_, waits);
  const auto queues = std::span(queues_).first(compute_queues_);
  const auto is_elsewhere = [&](const DeviceQueue& queue, const QueuePoint& wait) {
    return wait.queue != &queue && wait.value > wait.queue->last_ended() && !wait.queue->keeps_up();
  };
  // While one queue keeps up, others would only add events and waits, which cost as much as a small
  // kernel. It must not be given a wait that may be long.
  for (const auto& queue : queues) {
    if (!queue->keeps_up()) continue;
    if (std::ranges::none_of(waits,
                             [&](const QueuePoint& wait) { return is_elsewhere(*queue, wait); })) {
      return *queue;
    }
  }
  // Otherwise it goes right behind a predecessor, or else where the least is in its way.
  DeviceQueue* best = nullptr;
  const auto obstacles = [&](const DeviceQueue& queue) -> std::size_t {
    const auto wait = std::ranges::find(waits, &queue, &QueuePoint::queue);
    if (wait == waits.end()) return 2 * queue.load() + 1;
    return 2 * std::min<std::size_t>(queue.load(), queue.last_value() - wait->value);
  };
  for (const auto& queue : queues) {
    if (best == nullptr || obstacles(*queue) < obstacles(*best)) best = queue.get();
  }
  return *best;
}

std::string Device::name_of(const DeviceQueue& queue) const {
  if (&queue == copy_in_) return "copy in";
  if (&queue == copy_out_) return "copy out";
  for (const Siding& siding : sidings_) {
    if (&queue == siding.queue) return concat("copy after wait {}", &siding - sidings_.data());
  }
  const auto position = std::ranges::find(queues_, &queue, &std::unique_ptr<DeviceQueue>::get);
  return concat("compute {}", position - queues_.begin());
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
  if (ops.size() > kMostNamed) names += concat(" and {} more", ops.size() - kMostNamed);
  return fault_ =
             std::make_exception_ptr(Error(code_of(fault),
                                           concat("{}. The fault came with this in flight: {}. "
                                                  "RuntimeOptions::synchronous pins it on one task",
                                                  describe(fault), names),
                                           fault));
}

std::vector<OpRef> Device::outstanding_ops() {
  std::vector<OpRef> ops;
  core().timeline().for_each_outstanding([&](Ticket& ticket) {
    // The user's own queues have work on this timeline too.
    if (auto* op = dynamic_cast<Op*>(&static_cast<Work&>(ticket))) ops.emplace_back(*op);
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
