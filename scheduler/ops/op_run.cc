// An op's way from being let go to its end.

#include <mutex>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/cache_line.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/coherence/instance.h"
#include "scheduler/execution/access_check.h"
#include "scheduler/execution/device.h"
#include "scheduler/ops/op.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {
namespace {

thread_local Op* running = nullptr;

/// The worker is ending its op, and will look for a job as soon as its `Trampoline` is empty.
thread_local bool between_jobs = false;

/// Raises the timelines, or fails them if `error` is not null. If one refuses its value, this
/// returns why and leaves the rest.
std::exception_ptr raise_or_fail(std::span<const TimePoint> points,
                                 const std::exception_ptr& error) {
  for (const TimePoint& point : points) {
    try {
      if (!error) point.signal->signal(point.value);
      // A timeline that is past the value owes this task nothing.
      if (error && point.signal->value() < point.value) point.signal->fail(error);
    } catch (...) {
      if (!error) return std::current_exception();
      log(LogLevel::kError, "a signal could not be failed with \"{}\": {}", describe(error),
          describe(std::current_exception()));
    }
  }
  return nullptr;
}

}  // namespace

Op* Op::current() { return running; }

Op::Running::Running(Op& op) : outer_(std::exchange(running, &op)) {}

Op::Running::~Running() { running = outer_; }

void Op::run() noexcept {
  if (step_ == Step::kExecute) {
    running = this;
    const bool has_ended = execute();
    running = nullptr;
    if (has_ended) {
      const Trampoline scope;
      end();
      between_jobs = true;
    }
    between_jobs = false;
    return;
  }

  DriverStallGuard* const stall_guard = this->stall_guard();
  const DriverStallGuard::TryShared pass(stall_guard);
  if (!pass) return scheduler_.deferred_submitter().take(*this, stall_guard);

  if (step_ == Step::kGetData && asks_admission_ && !body().admit(*this)) {
    start();
    body().~Body();
    return end();
  }
  if (step_ == Step::kGetData && use_count_ != 0 && !is_poisoned_.load()) {
    step_ = Step::kDispatch;
    if (has_device_memory()) return device_->memory()->provide(*this);
    if (!is_all_on_host()) return provide_on_host(*this);
  }
  step_ = Step::kDispatch;
  dispatch();
}

bool Op::has_device_memory() const { return device_ != nullptr && device_->memory() != nullptr; }

/// That of the driver that its next step may call, or null.
DriverStallGuard* Op::stall_guard() const {
  if (has_device_memory()) return device_->stall_guard();
  DriverStallGuard* const of_host = scheduler_.host_stall_guard();
  return of_host != nullptr && step_ == Step::kGetData && lacks_host_memory() ? of_host : nullptr;
}

bool Op::lacks_host_memory() const {
  for (std::size_t index = 0; index < use_count_; ++index) {
    const Use use = packed_uses()[index];
    if (use.moves_data() && !use.region.empty() && !use.buffer->directory().has_host_memory())
      return true;
  }
  return false;
}

bool Op::is_all_on_host() const {
  for (std::size_t index = 0; index < use_count_; ++index) {
    const Use use = packed_uses()[index];
    if (!use.region.empty() && !use.buffer->directory().is_host_only()) return false;
  }
  return true;
}

void Op::dispatch() {
  const bool poisoned = is_poisoned_.load();
  if (route_ >= Route::kCompute && !(poisoned && details().waits.empty())) {
    // Even a skipped op goes through the queue while it follows work there: what follows it in turn
    // counts on that order.
    const auto& waits = details().waits;
    DeviceQueue& queue = device_->queues().choose(route_, waits, details().depth);
    if (!asks_admission_ || poisoned || prepare_for(queue)) queue.submit(*this, waits, this);
  } else if (route_ == Route::kWorker && !poisoned) {
    step_ = Step::kExecute;
    device_->core().timeline().take(*this);
    between_jobs ? device_->executor()->submit_continuation(*this)
                 : device_->executor()->submit(*this);
  } else {
    if (execute()) end();
  }
}

/// Returns false if the deputy has taken it over.
bool Op::prepare_for(DeviceQueue& queue) {
  std::function<void()> blocking_call;
  try {
    blocking_call = body().prepare(queue, bindings().data());
  } catch (...) {
    fail(std::current_exception());
  }
  if (!blocking_call) return true;
  scheduler_.deferred_submitter().take(*this, device_->stall_guard(), std::move(blocking_call));
  return false;
}

/// Returns whether the body may run. From here on, it cannot be cancelled.
bool Op::start() {
  const std::lock_guard lock(lock_);
  if (state_.load(std::memory_order_relaxed) == State::kPending) {
    state_.store(State::kStarted, std::memory_order_relaxed);
  }
  // Its end changes these, which are likely in their submitter's cache.
  if (route_ == Route::kWorker) {
    for (const Successor& successor :
         std::span(successors_).first(std::min<std::size_t>(successors_.size(), 4)))
      prefetch_for_writing(&successor.op(), 4 * kCacheLine);
  }
  return !is_poisoned_.load(std::memory_order_relaxed);
}

SmallVector<Binding, 8> Op::bindings() const {
  SmallVector<Binding, 8> result;
  const Details* details = details_.load(std::memory_order_relaxed);
  const bool on_host = details == nullptr || details->instances.empty();
  while (result.size() < use_count_) {
    const Use use = packed_uses()[result.size()];
    if (use.region.empty() || (on_host && !use.moves_data())) {
      result.push_back({nullptr, use.region.pitch, use.region.width, use.region.rows});
    } else if (on_host) {
      result.push_back({use.buffer->directory().host_data() + use.region.offset, use.region.pitch,
                        use.region.width, use.region.rows});
    } else {
      result.push_back(details->instances[result.size()]->locate(use.region));
    }
  }
  return result;
}

/// Returns whether the op is to end now.
bool Op::execute() {
  const trace::Ticks began = trace_id_ != 0 ? trace::now() : 0;
  const bool has_started = start();
  try {
    if (has_started) {
      device_ != nullptr && device_->checks_accesses() ? execute_checked()
                                                       : body().execute(device_, bindings().data());
    }
  } catch (...) {
    running == this ? fail(ErrorCode::kTaskFailed, std::current_exception())
                    : fail(std::current_exception());
  }
  if (trace_id_ != 0) scheduler_.tracer().on_ran(trace_id_, began, outcome(has_started));
  if (is_deferred_ && details().deferrals.fetch_sub(1) != 1) return false;
  body().~Body();
  return true;
}

trace::Outcome Op::outcome(bool has_started) const {
  if (!has_started) return trace::Outcome::kSkipped;
  return is_poisoned_.load() ? trace::Outcome::kFailed : trace::Outcome::kSucceeded;
}

void Op::execute_checked() {
  const SmallVector<Binding, 8> places = bindings();
  const SmallVector<Use, 8> declared = is_task_ ? uses() : SmallVector<Use, 8>();
  const AccessCheck check(declared, places);
  body().execute(device_, places.data());
  if (!is_deferred_) check.verify();
}

void Op::set_waits_for(std::string what) {
  auto text = std::make_unique<std::string>(std::move(what));
  const std::lock_guard lock(lock_);
  details().waits_for.swap(text);
}

void Op::set_waits_for_peer() { details().waits_for_peer.store(true); }

bool Op::waits_for_peer() const {
  const Details* details = details_.load(std::memory_order_acquire);
  return details != nullptr && details->waits_for_peer.load();
}

void Op::defer_end() {
  // Only the body's own thread can be the first.
  if (is_deferred_) return void(++details().deferrals);
  is_deferred_ = true;
  details().deferrals.store(2);
}

void Op::release_end() {
  if (details().deferrals.fetch_sub(1) != 1) return;
  if (trace_id_ != 0) scheduler_.tracer().on_released(trace_id_);
  const Trampoline scope;
  body().~Body();
  end();
}

void Op::encode(Encoder& encoder) noexcept {
  try {
    if (!start()) return;
    if (!scheduler_.is_synchronous()) return encode_body(encoder);
    // For all devices, since a fault on one may take others with it.
    static std::mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    encode_body(encoder);
    encoder.synchronize();
  } catch (...) {
    fail(std::current_exception());
  }
}

void Op::encode_body(Encoder& encoder) {
  if (trace_id_ == 0) return body().encode(encoder, bindings().data());
  scheduler_.tracer().sample_memory(*device_);
  Tracer::Timing& timing = *(details().timing = std::make_unique<Tracer::Timing>());
  timing.start = encoder.timestamp();
  body().encode(encoder, bindings().data());
  timing.end = encoder.timestamp();
}

void Op::on_enqueued(QueuePoint point) noexcept {
  Successors let_go;
  {
    const std::lock_guard lock(lock_);
    details().queue = point.queue;
    // The followers of a failed or cancelled op wait for its end, which marks its outputs as
    // failed.
    if (is_poisoned_.load(std::memory_order_relaxed))
      return point.queue->request_completion_event(point.value);
    state_.store(State::kEnqueued, std::memory_order_release);  // For `is_ordered_after`.
    successors_.erase_if([&](const Successor& successor) {
      const bool goes =
          successor.kind() == EdgeKind::kLifetime || successor.op().can_wait_on_device_for(*this);
      if (goes) let_go.push_back(successor);
      return goes;
    });
    if (awaited_.load(std::memory_order_relaxed))
      point.queue->request_completion_event(point.value);
  }
  std::int64_t activated = 0;
  for (const Successor& successor : let_go) {
    if (successor.kind() != EdgeKind::kLifetime) successor.op().add_wait(point, details().depth);
    activated += successor.op().decrement_pending(1) ? 1 : 0;
  }
  scheduler_.quiescence().add_active(activated);
  if (log_enabled(LogLevel::kTrace)) log(LogLevel::kTrace, "{} has value {}", label(), value());
}

bool Op::is_watched() const noexcept {
  // A transfer is there for another queue to wait for.
  return route_ != Route::kCompute || awaited_.load(std::memory_order_relaxed) ||
         shares_.load(std::memory_order_relaxed) >= kHandle;
}

void Op::on_end(const std::exception_ptr& fault) noexcept {
  device_->queues().note_end(details().depth);
  if (!fault && scheduler_.needs_ends_in_order()) await_predecessors_ends();
  if (fault) fail(device_->note_fault(fault));
  if (const auto timing = std::move(details().timing); timing && timing->end && !fault)
    scheduler_.tracer().on_ended(trace_id_, *device_, *details().queue, *timing, outcome(true));
  body().~Body();
  end();
}

/// The ops that it waited for on the device have run, but their queues' threads may not have seen
/// that yet.
void Op::await_predecessors_ends() {
  for (const auto& [queue, value] : details().waits) {
    if (queue != details().queue) details().queue->await_end_of({queue, value}, this->value());
  }
}

/// Raises or fails its signals, and keeps what its waiters will get.
void Op::report() {
  Details& details = this->details();
  std::vector<TimePoint> signals = std::exchange(details.signals, {});
  const auto note_failure = [&] {
    const FailureRef failure = this->failure();
    if (!failure) return;
    const std::string cause = failure->error.what();
    const char* const outcome =
        is_composite_ || is_deferred_ ? " did not finish: " : " was skipped: ";
    details.report = std::make_exception_ptr(
        TaskError(details.failure_is_own ? cause : label() + outcome + cause, failure));
  };
  note_failure();
  if (signals.empty()) return;
  if (details.has_users_signal && Publisher::has_work() &&
      scheduler_.publisher().publish_before(
          [self = OpRef(*this), signals, own = details.report](const std::exception_ptr& error) {
            const std::exception_ptr refusal = raise_or_fail(signals, own ? own : error);
            if (!refusal) return;
            self->scheduler_.failures().add(code_of(refusal), self->label(), refusal);
            raise_or_fail(signals, refusal);
          })) {
    return;
  }
  if (const std::exception_ptr refusal = raise_or_fail(signals, details.report)) {
    fail(refusal);
    note_failure();
    raise_or_fail(signals, details.report);
  }
}

void Op::mark_outputs_failed(const FailureRef& failure) const {
  for (const Use& use : uses()) {
    if (is_writing(use.mode) && !use.region.empty())
      use.buffer->directory().mark_failed(use.region, failure);
  }
}

/// The caller must be within a `Trampoline`.
void Op::end() {
  Details* details = details_.load(std::memory_order_acquire);
  // It has started, so only this thread changes the state now. A cancelled op reported by itself.
  const State before = state_.load(std::memory_order_relaxed);
  const bool cancelled = before == State::kCancelled;
  if (details != nullptr) {
    if (details->has_acknowledged_stop.load()) fail_as_stopped();
    details->instances.reset();
    std::unique_lock lock(lock_);
    if (!cancelled) state_.store(State::kEnding, std::memory_order_relaxed);
    const auto kept = std::move(details->kept);
    lock.unlock();
  } else {
    state_.store(State::kEnding, std::memory_order_relaxed);
  }
  if (finish_ != 0) {
    device_->pending_nanoseconds.fetch_sub(estimate().nanoseconds(), std::memory_order_relaxed);
  }
  if (value() != 0) device_->core().timeline().end(*this);
  if (details != nullptr && !cancelled) report();

  const FailureRef failure = this->failure();
  // Once an op is enqueued, later ops may have taken over its outputs; they find the failure
  // through `CoherenceDirectory::Copy::producer`. An op that was not admitted never stood for its
  // uses.
  if (failure && before != State::kEnqueued && step_ != Step::kGetData)
    mark_outputs_failed(failure);
  std::unique_lock lock(lock_);
  const State last = failure ? State::kFailed : State::kSucceeded;
  const bool has_sleepers = has_sleepers_;
  has_sleepers ? state_.store(last) : state_.store(last, std::memory_order_release);
  const Successors successors = std::move(successors_);
  lock.unlock();
  if (has_sleepers) done_.notify();

  std::int64_t activated = 0;
  for (const Successor& successor : successors) {
    if (failure && passes_failures(successor.kind())) {
      successor.op().inherit_from(*this);
      // A run or a repetition that is cancelled just ends, and its followers have not heard yet.
      if (!cancelled && failure->is_cancellation()) successor.op().skip_if_poisoned();
    }
    activated += successor.op().decrement_pending(1) ? 1 : 0;
  }
  QuiescenceCounter& quiescence = scheduler_.quiescence();
  if (is_counted_as_pending_) scheduler_.pending_limit().end_task();
  release(kReference);
  quiescence.add_active(activated - 1);
}

}  // namespace tideline::scheduler
