#include "scheduler/scheduler.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "base/registry.h"
#include "devices/core/peers.h"
#include "devices/hal/host_memory.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/dependencies/linker.h"
#include "scheduler/diagnostics/deadlock.h"
#include "scheduler/diagnostics/wait_for_graph.h"

namespace tideline::scheduler {
namespace {

/// Whose host memory is best: a GPU's is pinned, and CUDA gains most from that.
int rank_as_host_allocator(const std::unique_ptr<Device>& device) {
  constexpr Backend kBestFirst[] = {Backend::kCuda, Backend::kLevelZero, Backend::kCpu};
  return static_cast<int>(std::ranges::find(kBestFirst, device->spec().backend) - kBestFirst);
}

/// This is half of a submission, and its steps are many and tiny. Those that are rare are
/// `noinline`.
[[gnu::flatten]] void enter_own_hazards(Op& op, std::span<const Use> uses, MemorySet memory) {
  enter_hazards(op, uses, memory, [](BufferState& buffer) -> Hazards& { return buffer.hazards(); });
}

}  // namespace

Scheduler::Scheduler(std::vector<std::unique_ptr<Device>> devices, const SchedulerOptions& options)
    : options_(options),
      devices_(std::move(devices)),
      has_device_memory_(std::ranges::any_of(devices_, &Device::memory)),
      runs_tasks_singly_(options.is_synchronous ||
                         std::ranges::any_of(devices_, &Device::checks_accesses)),
      pending_limit_(quiescence_, options.max_pending,
                     {.all_tasks_wait = [this] { return all_started_tasks_wait(*this); },
                      .on_burst_over =
                          [this] {
                            housekeeper_->request_trim();
                            watchdog_->wake();
                          }}) {
  const Device& host = **std::ranges::min_element(devices_, {}, rank_as_host_allocator);
  host_allocator_ = host.core().memory().shared_from_this();
  host_stall_guard_ = host.stall_guard();
  std::vector<const DeviceCore*> cores;
  cores.reserve(devices_.size());
  for (const std::unique_ptr<Device>& device : devices_) cores.push_back(&device->core());
  std::vector<std::vector<bool>> readable = probe_peers(cores);
  for (std::size_t i = 0; i < devices_.size(); ++i) {
    devices_[i]->set_readable(std::move(readable[i]));
    devices_[i]->after_wait([this] { wait_for_publication(this); });
  }
  watchdog_ = std::make_unique<Watchdog>(*this, options.stall_warning);
  watchdog_->watch(housekeeper_);
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (!was_forked()) Registry<Scheduler>::for_each([](Scheduler& live) { live.warn_at_exit(); });
  });
  Registry<Scheduler>::add(*this);
  publisher_.open();
}

Device* Scheduler::find(const DeviceContext& context) const {
  for (const std::unique_ptr<Device>& device : devices_) {
    if (device.get() == &context) return device.get();
  }
  return nullptr;
}

std::shared_ptr<std::byte> Scheduler::allocate_on_host(std::size_t bytes, std::size_t alignment) {
  // Two buffers that share a cache line would slow down tasks that have nothing in common.
  alignment = std::max<std::size_t>(alignment, 64);
  const auto take = [&] {
    std::shared_ptr<std::byte> memory = host_allocator_->take(bytes, alignment, MemoryKind::kHost);
    tracer_.sample_memory();
    return memory;
  };
  try {
    return take();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) throw;
    if (!has_device_memory_) {
      host_allocator_->trim(MemoryKind::kHost);
      return take();
    }
    // Pinned memory may have run out, or the device that pins it may be lost. A trim might wait.
    log(LogLevel::kInfo, "a buffer goes into pageable memory: {}", error.what());
    return {static_cast<std::byte*>(host_memory::allocate(bytes, alignment)),
            host_memory::deallocate};
  }
}

void Scheduler::come_to_rest() {
  constexpr std::chrono::milliseconds kSurveyInterval{100};
  // One snapshot may have caught an op between two threads, so it takes two in a row.
  const auto is_at_rest = [&] {
    const bool all_wait = all_started_tasks_wait(*this);
    return std::exchange(was_at_rest_, all_wait) && all_wait;
  };
  if (was_at_rest_ && is_at_rest()) return;
  while (!quiescence_.wait_until_quiet(deadline_after(kSurveyInterval)) && !is_at_rest()) {
  }
}

void Scheduler::warn_at_exit() {
  // A task whose wait has just returned may need a moment to end.
  const bool is_idle = quiescence_.wait_until_empty(deadline_after(std::chrono::milliseconds(20)));
  failures_.warn_of_rest();
  if (is_idle) return;
  log(LogLevel::kWarning, "the process exits with tasks pending:\n{}",
      WaitForGraph::explain(*this, /*most_lines=*/8));
}

void Scheduler::add_edges(Op& op, const Edges& edges) {
  for (const TimePoint& point : edges.signals) op.add_signal(point, /*is_users=*/true);
  if (!edges.signals.empty() && op.route() >= Route::kCompute) {
    ++queued_signallers_;
    // Its signals are raised in order, so this last one says that the others were.
    op.when_done([this](const std::exception_ptr&) { --queued_signallers_; });
  }
  for (const TimePoint& point : edges.time_points) time_point_waits_.close(op, point);
  for (Op* earlier : edges.after) op.add_dependency(*earlier, EdgeKind::kData);
}

void Scheduler::submit(Op& op, const Edges& edges, std::span<const Use> uses) noexcept {
  try {
    add_edges(op, edges);
    const MemorySet memory = op.device() != nullptr ? op.device()->memory_set() : kHostMemory;
    const HazardLock lock(uses);
    enter_own_hazards(op, uses, memory);
    // Under the lock, so that no other op follows one that `quiescence_` does not yet account for.
    op.commit();
  } catch (...) {
    op.fail(std::current_exception());
    op.commit();
  }
}

void Scheduler::request_completion_event() const {
  for (const std::unique_ptr<Device>& device : devices_) {
    for (const auto& queue : device->queues().all())
      queue->request_completion_event(queue->last_value());
  }
}

void Scheduler::wait_all() {
  if (const Op* op = Op::current(); op != nullptr && &op->scheduler() == this) {
    raise(ErrorCode::kDeadlock, "{} calls wait_all(), which would wait for that task itself",
          op->label());
  }
  check_usable();
  refuse_wait_in_callback();
  request_completion_event();
  const auto wait = [&] {
    wait_watchfully(
        nullptr, [&] { return shared_from_this(); },
        [&](Deadline deadline) { return quiescence_.wait_until_empty(deadline); });
  };
  wait();
  external_buffers_.write_back();
  wait();
  if (const FailureRef failure = failures_.take_unseen()) throw failure->error;
}

void Scheduler::finish() {
  constexpr std::string_view kReason =
      ": the runtime was destroyed before a timeline value that it waited for";
  std::size_t cancelled = 0;
  std::string first_cancelled;
  const auto cancel = [&](Op& op) {
    if (op.cancel(kReason) && cancelled++ == 0) first_cancelled = op.label();
  };
  request_completion_event();
  // What one cancellation lets run may yet open other gates, so they go one at a time.
  for (come_to_rest(); !quiescence_.is_empty(); come_to_rest()) {
    if (quiescence_.wait_until_quiet(Deadline())) {
      if (const OpRef op = time_point_waits_.oldest()) cancel(*op);
      continue;
    }
    // Some tasks have started and wait, for a task or a peer. Their ends may open gates.
    for (const auto& [op, point] : WaitForGraph::unsatisfiable_waits(*this)) {
      if (point.signal->value() < point.value) cancel(*op);
      come_to_rest();
    }
    was_at_rest_ = false;
  }
  if (cancelled == 0) return;
  log(LogLevel::kWarning, "{}{} never ran{}", first_cancelled,
      cancelled > 1 ? str_format(" and {} more", cancelled - 1) : "", kReason);
}

void Scheduler::shut_down() noexcept {
  Registry<Scheduler>::remove(*this);
  for (const std::unique_ptr<Device>& device : devices_) {
    if (device->memory() != nullptr) device->memory()->stop_waiting_for_time_points();
  }
  finish();
  for (const std::unique_ptr<Device>& device : devices_) {
    if (device->memory() != nullptr) device->memory()->close();
  }
  external_buffers_.write_back();
  external_buffers_.close();
  finish();
  publisher_.close();
  finish();  // A wait on another thread may have started a publication.
  failures_.warn_of_rest();
  deferred_submitter_.stop();
  watchdog_->stop();
  tracer_.close();
  is_closed_.store(true);
  const std::lock_guard lock(closing_);
  devices_.clear();
  host_allocator_.reset();
}

}  // namespace tideline::scheduler
