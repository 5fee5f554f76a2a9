#include "scheduler/execution/dispatcher.h"

#include <limits>
#include <mutex>
#include <string>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/later.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/access_check.h"

namespace tideline::scheduler {
namespace {

using Step = Op::Step;

/// The worker is finishing its op, and will look for a job as soon as its `Trampoline` is empty.
constinit thread_local bool may_continue = false;

template <class Predicate>
bool any_buffer_of(const Op& op, Predicate predicate) {
  for (std::size_t index = 0; index < op.use_count(); ++index) {
    const Use use = op.use(index);
    if (!use.region.empty() && predicate(use.buffer->directory(), use)) return true;
  }
  return false;
}

/// Whether the op is about to take a device's memory for a large buffer that only pending tasks
/// keep.
bool starts_large_temporary(const Op& op) {
  constexpr std::size_t kLargeBytes = 1 << 20;
  return is_queued(op.route()) && op.step() == Step::kGetData && op.priority() == 0 &&
         !op.asks_admission() &&
         any_buffer_of(op, [](CoherenceDirectory& directory, const Use& use) {
           return use.region.bytes() >= kLargeBytes && is_writing(use.mode) &&
                  !use.buffer->may_get_users() && directory.holdings(use.region)[0].holders == 0;
         });
}

/// The counterpart of `MemorySpace::provide` for an op that works on the host's memory.
[[gnu::noinline]] bool provide_on_host(Op& op) {
  op.reopen();
  try {
    for_each_data_step(op, op.uses(), [&](const Use& use, CoherenceDirectory::Step step) {
      CoherenceDirectory& directory = use.buffer->directory();
      if (!directory.is_host_only()) directory.provide_on_host(op, use, step);
    });
  } catch (...) {
    op.fail(std::current_exception());
  }
  return op.commit_or_keep();
}

/// Where each use of `op` is, once the op has its data.
SmallVector<Binding, 8> bindings_of(const Op& op) {
  SmallVector<Binding, 8> result;
  const DeviceState* const state = op.find_device_state();
  const bool on_host = state == nullptr || state->instances.empty();
  while (result.size() < op.use_count()) {
    const Use use = op.use(result.size());
    if (use.region.empty() || (on_host && !use.moves_data())) {
      result.push_back({nullptr, use.region.pitch, use.region.width, use.region.rows});
    } else if (on_host) {
      result.push_back({use.buffer->directory().host_data() + use.region.offset, use.region.pitch,
                        use.region.width, use.region.rows});
    } else {
      result.push_back(state->instances[result.size()]->locate(use.region));
    }
  }
  return result;
}

[[gnu::noinline]] void execute_checked(Op& op, const SmallVector<Binding, 8>& bindings) {
  const SmallVector<Use, 8> declared = op.is_task() ? op.uses() : SmallVector<Use, 8>();
  const AccessCheck check(declared, bindings);
  op.body().execute(op.device(), bindings.data());
  if (!op.is_deferred()) check.verify();
}

/// Calls `work`, and times it if the op is sampled. `encoder` is null for work on this thread.
template <class Work>
void sampled(Op& op, Encoder* encoder, Work work) {
  const DeviceState* const state = op.find_device_state();
  Sample* const sample = state != nullptr ? state->sample.get() : nullptr;
  if (sample != nullptr) sample->begin(encoder);
  work();
  if (sample != nullptr) sample->end(encoder);
}

trace::Outcome outcome_of(const Op& op, bool has_started) {
  if (!has_started) return trace::Outcome::kSkipped;
  return op.is_poisoned() ? trace::Outcome::kFailed : trace::Outcome::kSucceeded;
}

/// Whatever user code throws is that task's own failure, even an `Error` from a wait inside it.
void fail_in_body(Op& op, const std::exception_ptr& error) {
  Op::current() == &op ? op.fail(ErrorCode::kTaskFailed, error) : op.fail(error);
}

[[gnu::noinline, gnu::flatten]] void execute_with_data(Op& op) {
  Device* const device = op.device();
  bool has_bindings = false;
  try {
    const SmallVector<Binding, 8> bindings = bindings_of(op);
    has_bindings = true;
    sampled(op, nullptr, [&] {
      device != nullptr && device->checks_accesses() ? execute_checked(op, bindings)
                                                     : op.body().execute(device, bindings.data());
    });
  } catch (...) {
    has_bindings ? fail_in_body(op, std::current_exception()) : op.fail(std::current_exception());
  }
}

/// Runs the body of a started op on this thread, and destroys it. Returns false, and keeps the
/// body, if the op's end is deferred.
bool run_body(Op& op) {
  const trace::Ticks began = op.trace_id() != 0 ? trace::now() : 0;
  const bool has_started = op.will_run();
  Body& body = op.body();
  try {
    if (has_started)
      op.use_count() != 0 || op.has_details() ? execute_with_data(op)
                                              : body.execute(op.device(), nullptr);
  } catch (...) {
    fail_in_body(op, std::current_exception());
  }
  if (op.trace_id() != 0)
    op.context().tracer().on_ran(op.trace_id(), began, outcome_of(op, has_started));
  // Another thread may end a deferred op at once, which then no longer stands for its forks.
  if (op.is_deferred() && op.route() == Route::kWorker) op.device()->executor()->release_forks();
  if (!op.may_end()) return false;
  body.~Body();
  return true;
}

void encode_body(Op& op, Encoder& encoder) {
  const auto encode = [&] {
    sampled(op, &encoder, [&] { op.body().encode(encoder, bindings_of(op).data()); });
  };
  if (op.trace_id() == 0) return encode();
  op.context().tracer().sample_memory(*op.device());
  Tracer::Timing& timing = *(op.device_state().timing = std::make_unique<Tracer::Timing>());
  timing.start = encoder.timestamp();
  encode();
  timing.end = encoder.timestamp();
}

/// A fault arrives late, so its message names all the ops that may have caused it.
[[gnu::noinline]] std::exception_ptr with_ops_in_flight(const std::exception_ptr& fault,
                                                        const Device& device) {
  constexpr std::size_t kMostNamed = 8;
  const std::vector<OpRef> ops = outstanding_ops(device);
  std::string names;
  for (const OpRef& op : std::span(ops).first(std::min(ops.size(), kMostNamed)))
    names += (names.empty() ? "" : ", ") + op->label();
  if (ops.size() > kMostNamed) names += str_format(" and {} more", ops.size() - kMostNamed);
  return std::make_exception_ptr(Error(code_of(fault),
                                       str_format("{}. The fault came with this in flight: {}. "
                                                  "RuntimeOptions::synchronous pins it on one task",
                                                  describe(fault), names),
                                       fault));
}

/// Raises the timelines, or fails them if `error` is not null. If a timeline refuses its value,
/// this returns the reason and leaves the rest.
std::exception_ptr raise_or_fail(std::span<const TimePoint> points,
                                 const std::exception_ptr& error) {
  for (const TimePoint& point : points) {
    try {
      if (!error) point.signal->signal(point.value);
      // A timeline that has reached the value already is not failed.
      if (error && point.signal->value() < point.value) point.signal->fail(error);
    } catch (...) {
      if (!error) return std::current_exception();
      log(LogLevel::kError, "a signal could not be failed with \"{}\": {}", describe(error),
          describe(std::current_exception()));
    }
  }
  return nullptr;
}

[[gnu::noinline]] void mark_outputs_failed(Op& op) {
  for (const Use& use : op.spoiled_uses()) {
    if (is_writing(use.mode) && !use.region.empty())
      use.buffer->directory().mark_failed(use.region, op.failure());
  }
}

/// Whether the op's claims have left the old contents of its outputs in place.
bool keeps_contents(const Op& op, const BufferContext& buffers) {
  return !any_buffer_of(op, [&](const CoherenceDirectory&, const Use& use) {
    return use.moves_data() && !is_reading(use.mode) &&
           (!needs_contents(use.mode) || buffers.has_failed_bytes());
  });
}

}  // namespace

Dispatcher::Dispatcher(BufferContext& buffers, bool is_synchronous)
    : context_(buffers.ops()), buffers_(buffers), is_synchronous_(is_synchronous) {
  for (const std::unique_ptr<Device>& device : context_.devices()) {
    spaces_.push_back(device->has_own_memory() ? std::make_shared<MemorySpace>(*device, buffers)
                                               : nullptr);
    if (spaces_.back()) device->core().memory().set_pressure_handler(spaces_.back());
  }
  context_.set_runner(*this);
}

void Dispatcher::add_signals(Op& op, std::span<const TimePoint> signals) {
  for (const TimePoint& point : signals) op.add_signal(point, /*is_users=*/true);
  if (!is_queued(op.route())) return;
  ++queued_signallers_;
  op.when_done([this](const std::exception_ptr&) { --queued_signallers_; });
}

[[gnu::flatten]] void Dispatcher::execute(Op& op, Caller caller) noexcept {
  const bool has_ended = [&] {
    const Op::Running running(op);
    return run_body(op);
  }();
  if (has_ended && !op.try_retire_quietly()) finish_executed(op, caller);
}

[[gnu::noinline, gnu::flatten]] void Dispatcher::finish_executed(Op& op, Caller caller) {
  if (caller != Caller::kWaiter) op.device()->executor()->release_forks();
  {
    const Trampoline scope;
    finish(op);
    may_continue = caller == Caller::kWorker;
  }
  may_continue = false;
}

[[gnu::flatten]] void Dispatcher::advance(Op& op) noexcept {
  op.decide();
  if (choice_of(op) != nullptr && !open_choices_.resolve(op)) return;
  if (!starts_large_temporary(op)) return start(op);
  // The thread's other ready ops go first, since they may free a block for this one. And the op's
  // consumers must find room in a queue, or else its block could not be handed on.
  later([this, &op] { start(op, /*leaves_room=*/true); }, std::numeric_limits<int>::min() + 1);
}

/// Gets the op its data, and dispatches it if that is there.
void Dispatcher::start(Op& op, bool leaves_room) {
  DriverStallGuard* const stall_guard = this->stall_guard(op);
  const DriverStallGuard::TryShared access(stall_guard);
  if (!access) return deferred_submitter_.take(op, stall_guard);
  if (leaves_room && op.device()->queues().hold_if_half_full(op)) return;

  if (op.step() != Step::kDispatch) {
    // An op that has only fetched so far starts over.
    if (op.step() == Step::kFetchOnly && op.has_details()) op.device_state().instances.reset();
    const Admission admission = op.asks_admission() ? op.body().admit(op) : Admission::kRun;
    if (admission == Admission::kWait) return;
    if (admission == Admission::kDrop) {
      op.start();
      op.body().~Body();
      return finish(op);
    }
    op.set_step(admission == Admission::kFetchFirst ? Step::kFetchOnly : Step::kDispatch);
    if (op.use_count() != 0 && op.will_run()) {
      const bool is_joint = op.asks_admission() && !op.body().devices_of_uses().empty();
      const bool is_on_device = op.device() != nullptr && op.device()->has_own_memory();
      const auto is_elsewhere = [](const CoherenceDirectory& directory, const Use&) {
        return !directory.is_host_only();
      };
      if ((is_joint || is_on_device || any_buffer_of(op, is_elsewhere)) && op.begin_claiming()) {
        if (is_joint) return provide_jointly(op);
        if (!(is_on_device ? memory_space(*op.device())->provide(op) : provide_on_host(op))) return;
      }
    }
    op.set_step(Step::kDispatch);
  }
  dispatch(op);
}

[[gnu::noinline]] void Dispatcher::provide_jointly(Op& op) const {
  std::vector<MemorySpace*> spaces;
  for (const Device* device : op.body().devices_of_uses()) spaces.push_back(memory_space(*device));
  MemorySpace::provide_jointly(op, spaces);
}

/// The stall guard of the driver that the op's next step may call, or null.
DriverStallGuard* Dispatcher::stall_guard(const Op& op) const {
  if (op.device() != nullptr && op.device()->has_own_memory()) return op.device()->stall_guard();
  const auto needs_allocation = [](const CoherenceDirectory& directory, const Use& use) {
    return use.moves_data() && !directory.has_host_memory();
  };
  DriverStallGuard* const of_host = buffers_.host_allocator().stall_guard();
  return of_host != nullptr && op.step() == Step::kGetData && any_buffer_of(op, needs_allocation)
             ? of_host
             : nullptr;
}

void Dispatcher::dispatch(Op& op) {
  if (op.has_claimed() && keeps_contents(op, buffers_)) op.allow_withdrawal();
  const bool will_run = op.will_run();
  Device* const device = op.device();
  // Even an op that will not run goes through a queue if it waits for queued work, since its
  // successors count on being ordered after that work.
  if (is_queued(op.route()) && (will_run || !op.device_state().waits.empty())) {
    DeviceState& state = op.device_state();
    DeviceQueue& queue =
        device->queues().choose(op.route(), state.waits, state.is_quick, state.depth);
    if (!op.asks_admission() || !will_run || prepare(op, queue))
      queue.submit(op, state.waits, /*retry=*/&op);
  } else if (op.route() == Route::kWorker && will_run) {
    device->core().timeline().take(op);
    op.offer();
    may_continue ? device->executor()->submit_continuation(op) : device->executor()->submit(op);
  } else {
    op.start();
    if (run_body(op)) finish(op);
  }
}

/// Returns false if the deferred submitter has taken the op over.
[[gnu::noinline]] bool Dispatcher::prepare(Op& op, DeviceQueue& queue) {
  std::function<void()> blocking_call;
  try {
    blocking_call = op.body().prepare(queue, bindings_of(op).data());
  } catch (...) {
    op.fail(std::current_exception());
  }
  if (!blocking_call) return true;
  deferred_submitter_.take(op, op.device()->stall_guard(), std::move(blocking_call));
  return false;
}

[[gnu::flatten]] void Dispatcher::encode(Op& op, Encoder& encoder) noexcept {
  try {
    if (!op.start()) return;
    encoder.watch_faults(op.device_state().faults);
    if (!is_synchronous_) return encode_body(op, encoder);
    // One lock serves all devices, since a fault on one device may take others with it.
    static std::mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    encode_body(op, encoder);
    encoder.synchronize();
  } catch (...) {
    op.fail(std::current_exception());
  }
}

[[gnu::flatten]] void Dispatcher::on_queue_end(Op& op, const std::exception_ptr& fault) noexcept {
  Device& device = *op.device();
  DeviceState& state = op.device_state();
  device.queues().note_end(state.depth);
  if (state.measured_load != 0) device.note_ended_load(state.measured_load);
  if (fault) {
    op.fail(device.note_fault([&] { return with_ops_in_flight(fault, device); }));
  } else if (buffers_.publisher().has_buffers() ||
             queued_signallers_.load(std::memory_order_relaxed) != 0) {
    // The op's predecessors in other queues have run, but their queues may not have noticed yet. A
    // publication needs them to end first, and so do two tasks that raise one timeline in turn.
    for (const QueuePoint& wait : state.waits) {
      if (wait.queue != state.queue) state.queue->await_end_of(wait, op.value());
    }
  }
  if (!state.faults.empty() || !state.unproven.empty()) op.take_late_failures();
  if (const auto timing = std::move(state.timing); timing && timing->end && !fault)
    context_.tracer().on_ended(op.trace_id(), device, *state.queue, *timing, outcome_of(op, true));
  op.body().~Body();
  finish(op);
}

void Dispatcher::finish(Op& op) noexcept {
  const Op::State before = op.begin_ending();
  // A parent comes here twice: when its body has ended, and when its children have.
  if (before != Op::State::kAwaitsChildren) {
    unbook(op);
    if (op.value() != 0) op.device()->core().timeline().end(op);
  }
  if (op.has_details()) {
    if (const auto sample = std::move(op.device_state().sample)) sample->finish(!op.is_poisoned());
    if (op.state() == Op::State::kAwaitsChildren) {
      if (op.is_poisoned()) mark_outputs_failed(op);
      return op.await_children();
    }
    if (choice_of(op) != nullptr) open_choices_.on_end(op);
    // A cancellation has reported already.
    if (before != Op::State::kCancelled && (op.is_poisoned() || op.has_signals())) report(op);
    // Once an op is enqueued, later ops may have claimed its outputs. They learn of its failure
    // from the coherence directory's producers. An op that was not admitted has no outputs.
    if (op.is_poisoned() && before != Op::State::kEnqueued && op.step() >= Step::kDispatch)
      mark_outputs_failed(op);
  }
  op.retire();
}

/// Raises or fails the op's signals, and settles what its waiters will get.
[[gnu::noinline]] void Dispatcher::report(Op& op) {
  const std::exception_ptr error = op.settle_error();
  const Signals signals = op.take_signals();
  if (signals.points.empty()) return;
  if (signals.has_users && Publisher::has_work() &&
      buffers_.publisher().publish_before(
          [op = OpRef(op), points = signals.points, error](const std::exception_ptr& failure) {
            const std::exception_ptr refusal = raise_or_fail(points, error ? error : failure);
            if (!refusal) return;
            op->context().failures().add(code_of(refusal), op->label(), refusal);
            raise_or_fail(points, refusal);
          })) {
    return;
  }
  if (const std::exception_ptr refusal = raise_or_fail(signals.points, error)) {
    op.fail(refusal);
    raise_or_fail(signals.points, op.settle_error());
  }
}

}  // namespace tideline::scheduler
