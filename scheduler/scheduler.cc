#include "scheduler/scheduler.h"

#include <cstdlib>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "base/registry.h"
#include "devices/core/peers.h"
#include "scheduler/diagnostics/direct_wait.h"
#include "scheduler/diagnostics/nested_wait.h"
#include "scheduler/diagnostics/wait_for_graph.h"
#include "scheduler/diagnostics/waits.h"
#include "scheduler/ops/cancellation.h"

namespace tideline::scheduler {

Scheduler::Scheduler(Devices opened, const SchedulerOptions& options)
    : OpContext(std::move(opened), options.max_pending,
                {.all_tasks_wait = [this] { return NestedWait::all_started_tasks_wait(*this); },
                 .on_burst_over =
                     [this] {
                       housekeeper_->request_trim();
                       watchdog_.wake();
                     }},
                /*on_failure=*/[this] { watchdog_.wake(); }),
      is_synchronous_(options.is_synchronous),
      estimator_(devices(), options.learns),
      dispatcher_(buffers_, options.is_synchronous),
      watchdog_(*this, options.stall_warning) {
  std::vector<const DeviceCore*> cores;
  cores.reserve(devices().size());
  for (const std::unique_ptr<Device>& device : devices()) cores.push_back(&device->core());
  std::vector<std::vector<bool>> readable = probe_peers(cores);
  for (const std::unique_ptr<Device>& device : devices()) {
    device->set_readable(std::move(readable[device->index()]));
    device->after_wait([this] { wait_for_publication(this); });
  }
  watchdog_.watch(housekeeper_);
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (!was_forked()) Registry<Scheduler>::for_each([](Scheduler& live) { live.warn_at_exit(); });
  });
  Registry<Scheduler>::add(*this);
  buffers_.publisher().open();
}

Device* Scheduler::find(const DeviceContext& context) const {
  for (const std::unique_ptr<Device>& device : devices()) {
    if (device.get() == &context) return device.get();
  }
  return nullptr;
}

void Scheduler::submit(Op& op, std::span<const Use> uses, const Edges& edges) noexcept {
  try {
    add_edges(op, edges);
    announce_uses(op);
  } catch (...) {
    op.fail(std::current_exception());
  }
  if (edges.prelude == nullptr && Op::current() == nullptr) return commit_in_order(op, uses);
  commit_task(op, uses, edges.prelude, edges.after, edges.time_points);
}

void Scheduler::add_edges(Op& op, const Edges& edges) {
  if (!edges.signals.empty()) dispatcher_.add_signals(op, edges.signals);
  if (edges.is_chunk && is_queued(op.route())) {
    if (edges.after.empty() && edges.time_points.empty() && edges.prelude == nullptr)
      op.set_on_course();
    if (edges.ahead != nullptr && edges.ahead->is_on_course())
      op.add_dependency(*edges.ahead, EdgeKind::kOrderOnly);
  }
  if (edges.prelude != nullptr && edges.prelude->guard(op)) return;
  add_explicit_edges(op, edges.after, edges.time_points);
}

void Scheduler::request_completion_events() const {
  for (const std::unique_ptr<Device>& device : devices())
    device->queues().request_completion_events();
}

void Scheduler::wait_all() {
  if (const Op* op = Op::current(); op != nullptr && &op->context() == this) {
    raise(ErrorCode::kDeadlock, "{} calls wait_all(), which would wait for that task itself",
          op->label());
  }
  check_usable();
  check_may_wait();
  poll_for_all(*this);
  request_completion_events();
  const auto is_empty_by = [&](Deadline until) { return quiescence().wait_until_empty(until); };
  wait_checking_cycles(*this, is_empty_by);
  partial_pool_.clear();
  buffers_.external_buffers().write_back();
  wait_checking_cycles(*this, is_empty_by);
  if (const FailureRef failure = failures().take_unseen()) throw failure->error;
}

/// Waits until no op is active, or until all tasks that have started wait for others.
void Scheduler::come_to_rest() {
  constexpr std::chrono::milliseconds kInterval{100};
  // One snapshot may have caught an op between two threads, so it takes two in a row.
  const auto is_at_rest = [&] {
    const bool all_wait = NestedWait::all_started_tasks_wait(*this);
    return std::exchange(was_at_rest_, all_wait) && all_wait;
  };
  if (was_at_rest_ && is_at_rest()) return;
  while (!quiescence().wait_until_quiet(deadline_after(kInterval)) && !is_at_rest()) {
  }
}

/// Waits until no op is pending, and cancels the ops whose time points can no longer come.
void Scheduler::drain() {
  constexpr std::string_view kReason =
      ": the runtime was destroyed before a timeline value that it waited for";
  std::size_t cancelled = 0;
  std::string first_cancelled;
  const auto cancel = [&](Op& op) {
    if (Cancellation::cancel(op, kReason) && cancelled++ == 0) first_cancelled = op.label();
  };
  request_completion_events();
  come_to_rest();
  // A run may be holding back a task that could run, and that would signal a time point.
  if (!quiescence().is_empty()) WaitForGraph(*this).relax_all();
  // A cancellation may let tasks run that signal other time points, so ops go one at a time.
  for (come_to_rest(); !quiescence().is_empty(); come_to_rest()) {
    if (quiescence().is_quiet()) {
      if (const OpRef op = time_point_waits().oldest()) cancel(*op);
      continue;
    }
    // Some tasks have started, and wait for a task or a peer. They may yet signal time points.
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
  const auto for_each_reclaimer = [&](void (Reclaimer::*action)()) {
    for (const std::unique_ptr<Device>& device : devices()) {
      if (MemorySpace* space = memory_space(*device)) (space->reclaimer().*action)();
    }
  };
  Registry<Scheduler>::remove(*this);
  for_each_reclaimer(&Reclaimer::stop_waiting_for_time_points);
  drain();
  partial_pool_.clear();
  for_each_reclaimer(&Reclaimer::stop);
  buffers_.external_buffers().write_back();
  buffers_.external_buffers().close();
  drain();
  buffers_.publisher().close();
  drain();  // A wait on another thread may have started a publication.
  failures().warn_of_rest();
  dispatcher_.deferred_submitter().stop();
  watchdog_.stop();
  tracer().close();
  estimator_.save();
  is_closed_.store(true);
  fold_kernels_.clear();
  close_devices();
  dispatcher_.close();
  buffers_.host_allocator().close();
}

void Scheduler::warn_at_exit() {
  // A task whose wait has just returned may need a moment to end.
  const bool is_idle = quiescence().wait_until_empty(deadline_after(std::chrono::milliseconds(20)));
  failures().warn_of_rest();
  if (is_idle) return;
  log(LogLevel::kWarning, "the process exits with tasks pending:\n{}",
      WaitForGraph(*this).text(/*most_lines=*/8));
}

}  // namespace tideline::scheduler
