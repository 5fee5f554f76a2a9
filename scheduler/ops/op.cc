#include "scheduler/ops/op.h"

#include "base/label.h"
#include "base/logging.h"
#include "base/process.h"
#include "base/threading/later.h"
#include "scheduler/ops/cancellation.h"
#include "scheduler/ops/withdrawal.h"

namespace tideline::scheduler {

// Creation.

[[gnu::noinline]] void Op::drop_details() noexcept {
  delete details_.load(std::memory_order_relaxed);
}

[[gnu::noinline, gnu::flatten]] void Op::destroy() noexcept {
  const std::size_t bytes = layout_.rough_bytes();
  if (has_details()) drop_details();
  this->~Op();
  free_op_memory(this, bytes);
}

OpDetails& Op::make_details() {
  auto made = std::make_unique<OpDetails>();
  OpDetails* known = nullptr;
  return details_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

OpExtras& Op::extras() {
  if (find_extras() == nullptr) details().extras.store(new OpExtras, std::memory_order_release);
  return *find_extras();
}

void Op::set_guard(Guard guard) {
  Op& reader = *guard.reader;
  extras().guard = std::move(guard);
  fate_.store(Fate::kUndecided, std::memory_order_relaxed);
  add_dependency(reader, EdgeKind::kData);
}

void Op::set_delegated(std::span<const Use> uses) {
  extras().delegated.assign(uses.begin(), uses.end());
}

void Op::add_signal(TimePoint point, bool is_users) {
  details().signals.has_users |= is_users;
  details().signals.points.push_back(std::move(point));
  is_awaited_.store(true, std::memory_order_relaxed);
}

void Op::when_done(TimelineSignal::Callback callback) {
  std::shared_ptr<TimelineSignal> signal = make_host_signal();
  signal->when_reached(1, std::move(callback));
  add_signal({std::move(signal), 1});
}

void Op::set_composite(std::shared_ptr<CompositeOp> composite) {
  details().composite = std::move(composite);
  is_composite_ = true;
}

void Op::keep(std::shared_ptr<void> object, Until until) {
  const std::lock_guard lock(lock_);
  if (until == Until::kEndOrCancellation && state_.load() == State::kCancelled) return;
  details().kept.emplace_back(std::move(object), until);
}

void Op::commit_as_running() {
  pending_count_.store(0, std::memory_order_relaxed);
  state_.store(State::kStarted, std::memory_order_relaxed);
  step_ = Step::kExecute;
  is_deferred_ = true;
  deferral().hold(1);
  count_as_running();
}

void Op::count_as_running() {
  is_counted_as_active_ = true;
  context_.quiescence().add_active(1);
  device()->core().timeline().take(*this);
}

/// A fork is about to outlive its parent's wait, or its parent.
void Op::count_apart_from_parent() {
  context_.pending_limit().wait_for_room([] { return false; });
  count_as_pending();
  count_as_running();
}

void Op::detach() noexcept {
  count_apart_from_parent();
  offer();
}

// Edges.

void Op::follow(Op& earlier) {
  if (add_edge(earlier, EdgeKind::kAfter, /*is_building=*/true)) {
    ++new_edges_;
    if (layout_.follows()) followed().emplace_back(earlier);
  }
  // A withdrawal that this misses comes later, and finds the edge.
  if (earlier.fate_.load() == Fate::kOmitted) Withdrawal::pass_on(earlier, *this);
}

void Op::add_producer(Op& producer) {
  details().failure.writer =
      is_transfer(producer.route()) ? producer.details().failure.writer : OpRef(producer);
  add_dependency(producer, EdgeKind::kData);
}

void Op::add_late_dependency(Op& earlier, EdgeKind kind) {
  add_hold();
  if (!add_edge(earlier, kind, /*is_building=*/false))
    pending_count_.fetch_sub(1, std::memory_order_relaxed);
}

void Op::add_helper(Op& helper) {
  std::unique_lock lock(lock_);
  extras().helpers.emplace_back(helper);
  lock.unlock();
  if (is_poisoned()) helper.end_time_point_waits();
}

/// The usual case of `add_edge` on a GPU: the predecessor is enqueued, and nothing is known to be
/// wrong with it. Its place in its queue is then final, so this reads it with no lock.
[[gnu::flatten]] bool Op::try_wait_on_device(const Op& earlier, bool is_building) {
  if (earlier.state() != State::kEnqueued || earlier.is_composite_ || earlier.is_poisoned() ||
      !can_wait_on_device_for(earlier))
    return false;
  const DeviceState& theirs = *earlier.find_device_state();
  if (theirs.may_fail_late) return false;
  const QueuePoint point = {theirs.queue, earlier.value()};
  if (is_building && waits_for_nothing()) {
    device_state().add_wait(point, theirs.depth);
  } else {
    add_wait(point, theirs.depth);
  }
  return true;
}

/// The rest of `add_edge`, for a predecessor that goes to a queue, stands for other tasks, is
/// ending or was cancelled.
[[gnu::noinline]] bool Op::add_edge_slowly(Op& earlier, EdgeKind kind) {
  if (earlier.is_composite_) earlier.ask_for_report();
  std::unique_lock lock(earlier.lock_);
  const State state = earlier.state_.load(std::memory_order_relaxed);
  const bool on_device = can_wait_on_device_for(earlier);
  if (kind == EdgeKind::kLifetime && state == State::kEnqueued) return false;
  const bool is_released = (on_device && state == State::kEnqueued) ||
                           (kind == EdgeKind::kStatusOnly && state == State::kCancelled);
  bool is_new = false;
  if (state < State::kSucceeded && !is_released) {
    is_new = earlier.add_successor(*this, kind);
    kind = earlier.successors_.back().kind();
    if (!on_device && kind != EdgeKind::kLifetime && is_queued(earlier.route()) &&
        !(is_composite_ && composite()->is_awaited_lazily()))
      earlier.request_completion_event();
    // A cancelled predecessor may stay for long, so this op inherits its failure now.
    if (state != State::kCancelled) return is_new;
  }
  const FailureRef failure = earlier.passes_failure({*this, kind}) ? earlier.failure() : nullptr;
  const DeviceState* const enqueued = state == State::kEnqueued ? &earlier.device_state() : nullptr;
  const bool is_unproven =
      enqueued != nullptr && enqueued->may_fail_late && is_released && passes_failures(kind);
  lock.unlock();
  if (is_unproven) add_unproven(earlier);
  if (enqueued != nullptr) add_wait({enqueued->queue, earlier.value()}, enqueued->depth);
  if (failure) inherit_from(earlier);
  if (failure && (is_new || failure->is_cancellation())) Cancellation::skip_if_poisoned(*this);
  return is_new;
}

void Op::add_time_point_wait(std::shared_ptr<TimePointWait> wait) {
  ++new_edges_;
  const std::lock_guard lock(lock_);
  details().time_point_waits.push_back(std::move(wait));
}

/// A poisoned op touches no data, so it need not wait for its time points.
void Op::end_time_point_waits() {
  std::unique_lock lock(lock_);
  const auto waits = std::exchange(details().time_point_waits, {});
  const auto helpers = find_extras() != nullptr ? extras().helpers : std::vector<OpRef>();
  lock.unlock();
  for (const OpRef& helper : helpers) later([helper] { helper->end_time_point_waits(); });
  for (const std::shared_ptr<TimePointWait>& wait : waits) wait->end(nullptr);
}

// Waits on the device.

bool Op::can_wait_on_device_for(const Op& earlier) const {
  return is_queued(route()) && is_queued(earlier.route()) &&
         device()->wait_domain() == earlier.device()->wait_domain();
}

void Op::move_to(Device& device, Route route) {
  const std::lock_guard lock(lock_);
  if (!is_queued(route) || !is_queued(this->route()) ||
      device.wait_domain() != this->device()->wait_domain()) {
    device_state().waits.truncate(0);
    // The successors so far may have counted on waiting for the op on its device.
    is_awaited_.store(true, std::memory_order_relaxed);
  }
  device_.store(&device, std::memory_order_relaxed);
  route_.store(route, std::memory_order_relaxed);
}

void Op::add_wait(QueuePoint point, std::uint64_t depth) {
  const std::lock_guard lock(lock_);
  device_state().add_wait(point, depth);
}

void Op::add_unproven(Op& earlier) {
  const std::lock_guard lock(lock_);
  device_state().unproven.emplace_back(earlier);
}

void Op::take_late_failures() {
  DeviceState& state = device_state();
  for (const OpRef& earlier : std::exchange(state.unproven, {})) {
    DeviceQueue* const queue = earlier->device_state().queue;
    if (queue != state.queue) state.queue->await_end_of({queue, earlier->value()}, value());
    if (earlier->is_poisoned()) inherit_from(*earlier);
  }
  try {
    state.faults.finish(/*names_task=*/!is_task_);
  } catch (...) {
    fail(std::current_exception());
  }
}

void Op::copy_waits(Op& other) {
  if (!can_wait_on_device_for(other)) return;
  std::unique_lock lock(other.lock_);
  const DeviceState::Waits waits = other.device_state().waits;
  const std::uint64_t depth = other.device_state().depth;
  lock.unlock();
  for (const QueuePoint& point : waits) add_wait(point, depth);
}

bool Op::is_next_in_line() {
  const std::lock_guard lock(lock_);
  return route() == Route::kCompute &&
         device()->queues().is_next_in_line(device_state().waits, device_state().is_quick);
}

bool Op::is_ordered_after(const Op& other) const {
  const State state = other.state();
  if (state != State::kEnqueued) return state >= State::kSucceeded;
  if (!is_queued(route())) return false;
  const DeviceQueue* queue = other.find_device_state()->queue;
  return std::ranges::any_of(find_device_state()->waits, [&](QueuePoint wait) {
    return wait.queue == queue && wait.value >= other.value();
  });
}

void Op::ask_for_report() {
  if (is_composite_) return composite()->on_awaited();
  if (!is_queued(route())) return;
  const std::lock_guard lock(lock_);
  request_completion_event();
}

/// `lock_` must be held, which keeps the op from ending and so keeps its queue alive.
void Op::request_completion_event() {
  is_awaited_.store(true, std::memory_order_relaxed);
  if (state_.load(std::memory_order_relaxed) == State::kEnqueued)
    device_state().queue->request_completion_event(value());
}

void Op::on_enqueued(QueuePoint point) noexcept {
  Successors released;
  {
    const std::lock_guard lock(lock_);
    device_state().queue = point.queue;
    // The successors of a poisoned op wait for its end, which marks its outputs as failed.
    // A withdrawn op is done already, and its state cannot go back.
    if (is_poisoned() || state_.load(std::memory_order_relaxed) == State::kCancelled)
      return point.queue->request_completion_event(point.value);
    device_state().may_fail_late =
        !device_state().faults.empty() || !device_state().unproven.empty();
    state_.store(State::kEnqueued, std::memory_order_release);  // For those who take no lock.
    successors_.erase_if([&](const Successor& successor) {
      const bool goes =
          successor.kind() == EdgeKind::kLifetime || successor.op().can_wait_on_device_for(*this);
      if (goes) released.push_back(successor);
      return goes;
    });
    if (is_awaited_.load(std::memory_order_relaxed))
      point.queue->request_completion_event(point.value);
  }
  std::int64_t activated = 0;
  for (const Successor& successor : released) {
    if (successor.kind() != EdgeKind::kLifetime)
      successor.op().add_wait(point, device_state().depth);
    if (device_state().may_fail_late && passes_failures(successor.kind()))
      successor.op().add_unproven(*this);
    activated += successor.op().decrement_pending(1) ? 1 : 0;
  }
  context_.quiescence().add_active(activated);
  if (log_enabled(LogLevel::kTrace)) log(LogLevel::kTrace, "{} has value {}", label(), value());
}

bool Op::is_watched() const noexcept {
  // A sample must know how much work has ended, and beside work of this length an event is free.
  constexpr float kLongSeconds = 50e-6F;
  const DeviceState& state = *find_device_state();
  if (state.sample || state.measured_load > kLongSeconds) return true;
  // A transfer in a copy queue exists so that another queue can wait for it.
  return (is_transfer(route()) && !is_beside_task(route())) ||
         is_awaited_.load(std::memory_order_relaxed) ||
         shares_.load(std::memory_order_relaxed) >= kHandle;
}

Work::Attachment Op::attachment() const noexcept {
  return route() == Route::kCopyBeforeTask  ? Attachment::kToNext
         : route() == Route::kCopyAfterTask ? Attachment::kToPrevious
                                            : Attachment::kNone;
}

// Failure.

/// Whether the op may yet end well without its inputs, or is sure to.
bool Op::is_shielded() const {
  const Fate fate = fate_.load();
  return fate == Fate::kOmitted || (fate == Fate::kUndecided && find_extras()->guard.may_omit);
}

/// Whether the op's failure, if it has one, reaches `successor`.
bool Op::passes_failure(Successor successor) {
  if (!is_poisoned() || !passes_failures(successor.kind())) return false;
  return !details().failure.is_childs || successor.kind() != EdgeKind::kData ||
         successor.op().is_composite_;
}

/// `earlier` is poisoned. A task that ignores failures still fails if a transfer has lost valid
/// bytes. A transfer may meet a device's fault before the bytes' writer does, so their validity is
/// judged only now.
[[gnu::noinline]] void Op::inherit_from(Op& earlier) {
  const auto has_lost_valid_bytes = [&] {
    if (!is_transfer(earlier.route())) return false;
    const OpRef& writer = earlier.details().failure.writer;
    return !writer || !writer->is_poisoned();
  };
  const OpExtras* const extras = find_extras();
  if ((extras != nullptr && extras->guard.reader.get() == &earlier) ||
      (!is_shielded() && (!ignores_failures_ || (is_task_ && has_lost_valid_bytes()))))
    take_failure(earlier.failure());
}

void Op::take_failure(const FailureRef& failure) {
  {
    const std::lock_guard lock(lock_);
    if (fate_.load() >= Fate::kOmitted) return;
    details().failure.cause = failure;
    fate_.store(Fate::kPoisoned);
  }
  end_time_point_waits();
}

void Op::fail(ErrorCode code, const std::exception_ptr& error) {
  if (is_poisoned()) return;
  FailureRef failure = context_.failures().add(code, label(), error);
  const std::lock_guard lock(lock_);
  if (is_poisoned() || state_.load() == State::kCancelled) return;
  details().failure.cause = std::move(failure);
  details().failure.is_own = true;
  fate_.store(Fate::kPoisoned);
}

void Op::fail_as_stopped() {
  fail(std::make_exception_ptr(Error(ErrorCode::kCancelled, "it was cancelled after its start")));
}

void Op::on_withdraw(std::function<bool()> action) {
  const std::lock_guard lock(lock_);
  extras().on_withdraw = std::move(action);
}

void Op::set_round_count(RoundTally count) {
  const std::lock_guard lock(lock_);
  extras().round_count = count;
}

RoundTally Op::round_count() {
  const std::lock_guard lock(lock_);
  return find_extras() != nullptr ? extras().round_count : std::nullopt;
}

// Starting and ending.

void Op::run() noexcept {
  if (progress_.load(std::memory_order_relaxed) < kOffered) return context_.runner().advance(*this);
  if (take(/*is_queue=*/true)) return context_.runner().execute(*this, OpRunner::Caller::kWorker);
  QuiescenceCounter& quiescence = context_.quiescence();
  release(kReference);
  quiescence.add_active(-1);
}

void Op::ask_guard() {
  try {
    const Fate fate = find_extras()->guard.decide(*this) ? Fate::kRuns : Fate::kOmitted;
    const std::lock_guard lock(lock_);
    if (fate_.load() == Fate::kUndecided) fate_.store(fate);
  } catch (...) {
    fail(std::current_exception());
  }
}

bool Op::begin_claiming() {
  const std::lock_guard lock(lock_);
  if (will_run()) progress_.store(kClaimed, std::memory_order_relaxed);
  return will_run();
}

/// An op that another thread takes stays in the executor's queue. That entry has a reference and
/// counts as active, until a worker drops it.
bool Op::take(bool is_queue) {
  const std::lock_guard lock(lock_);
  const std::uint8_t progress = progress_.load(std::memory_order_relaxed);
  if (progress >= kTaken) return false;
  progress_.store(progress | kTaken, std::memory_order_relaxed);
  if (!is_queue) {
    retain(kReference);
    context_.quiescence().add_active(1);
  }
  start_locked();
  return true;
}

[[gnu::flatten]] bool Op::start() {
  const std::lock_guard lock(lock_);
  start_locked();
  return will_run();
}

void Op::start_locked() {
  if (state_.load(std::memory_order_relaxed) == State::kPending)
    state_.store(State::kStarted, std::memory_order_relaxed);
  // The op's end will change its successors, which are likely in their submitter's cache.
  if (route() == Route::kWorker) {
    for (const Successor& successor :
         std::span(successors_).first(std::min<std::size_t>(successors_.size(), 4)))
      prefetch_for_writing(&successor.op(), 4 * kCacheLine);
  }
}

void Op::suspend() {
  add_hold();
  is_counted_as_active_ = false;
  // Another thread may release the op at once, so the count falls only when this thread is done.
  later([&quiescence = context_.quiescence()] { quiescence.add_active(-1); });
}

void Op::defer_end() {
  // Only the body's own thread can make the first call.
  if (is_deferred_) return deferral().hold(1);
  is_deferred_ = true;
  if (!is_counted_as_active_) count_apart_from_parent();  // It is a reclaimed fork.
  deferral().hold(2);
}

void Op::release_end() {
  if (!deferral().release()) return;
  if (trace_id_ != 0) context_.tracer().on_released(trace_id_);
  const Trampoline scope;
  body().~Body();
  context_.runner().finish(*this);
}

Family* Op::family() const {
  const OpExtras* const extras = find_extras();
  return extras != nullptr ? extras->family.get() : nullptr;
}

std::span<const Partial> Op::partials() const {
  const OpExtras* const extras = find_extras();
  return extras != nullptr ? std::span<const Partial>(extras->partials)
                           : std::span<const Partial>();
}

void Op::set_family(std::shared_ptr<Family> family) {
  const std::lock_guard lock(lock_);
  extras().family = std::move(family);
}

void Op::share_place(Op& body, Op& end) {
  add_hold();  // For good: the edge only shows the wait to the search for cycles.
  add_late_dependency(end, EdgeKind::kOrderOnly);
  const std::lock_guard lock(lock_);
  extras().body = OpRef(body);
}

void Op::await_children() {
  QuiescenceCounter& quiescence = context_.quiescence();
  const OpRef body = body_op();
  if (is_poisoned()) body->inherit(failure());
  body->release_hold();
  quiescence.add_active(-1);
}

void Op::end_with_children(const FailureRef& failure) {
  context_.quiescence().add_active(1);
  later([op = OpRef(*this), failure] {
    if (failure && !op->is_poisoned()) {
      op->details().failure.is_childs = true;
      op->take_failure(failure);
    }
    op->context_.runner().finish(*op);
  });
}

SmallVector<Use, 8> Op::spoiled_uses() {
  if (details().failure.is_childs) return {};
  SmallVector<Use, 8> spoiled = uses();
  if (state() == State::kAwaitsChildren) return spoiled;  // Children may be using the rest.
  for (const Use& use : delegated()) spoiled.push_back(use);
  return spoiled;
}

/// The rest of `begin_ending`, for an op with details.
void Op::drop_kept(State before) {
  if (stop_request().is_acknowledged()) fail_as_stopped();
  device_state().instances.reset();
  std::unique_lock lock(lock_);
  OpExtras* const extras = find_extras();
  const bool has_children = before == State::kStarted && extras != nullptr && extras->body;
  if (before != State::kCancelled)
    state_.store(has_children ? State::kAwaitsChildren : State::kEnding, std::memory_order_release);
  const auto kept = std::move(details().kept);
  const auto family = extras != nullptr ? std::move(extras->family) : nullptr;
  const auto partials = extras != nullptr ? std::move(extras->partials) : std::vector<Partial>();
  lock.unlock();
}

std::exception_ptr Op::settle_error() {
  if (!is_poisoned()) return nullptr;
  FailureState& failure = details().failure;
  const std::string cause = failure.cause->error.what();
  const char* const outcome =
      is_composite_ || is_deferred_ || failure.is_childs ? " did not finish: " : " was skipped: ";
  return failure.error = std::make_exception_ptr(
             TaskError(failure.is_own ? cause : label() + outcome + cause, failure.cause));
}

[[gnu::flatten]] void Op::retire() {
  const FailureRef failure = this->failure();
  std::unique_lock lock(lock_);
  const bool has_told_successors = state_.load(std::memory_order_relaxed) == State::kCancelled;
  const State last = failure ? State::kFailed : State::kSucceeded;
  const bool has_sleepers = has_sleepers_;
  has_sleepers ? state_.store(last) : state_.store(last, std::memory_order_release);
  const Successors successors = std::move(successors_);
  lock.unlock();
  if (has_sleepers) done_.notify();
  if (layout_.follows()) followed().~Followed();

  std::int64_t activated = 0;
  for (const Successor& successor : successors) {
    if (failure && passes_failure(successor)) {
      successor.op().inherit_from(*this);
      // A run or a repetition that is cancelled ends without passing through `skip_now`.
      if (!has_told_successors && failure->is_cancellation())
        Cancellation::skip_if_poisoned(successor.op());
    }
    activated += successor.op().decrement_pending(1) ? 1 : 0;
  }
  QuiescenceCounter& quiescence = context_.quiescence();
  if (is_counted_as_pending_) context_.pending_limit().end_task();
  activated -= is_counted_as_active_ ? 1 : 0;
  release(kReference);
  quiescence.add_active(activated);
}

bool Op::poll() {
  const State state = state_.load();
  if (state >= State::kCancelled) return true;
  check_process();
  // In a signal's callback, the thread that is ending the op may be this one.
  if (state == State::kEnding && !Trampoline::active()) return sleep_until_done(kNoDeadline);
  ask_for_report();
  return false;
}

bool Op::sleep_until_done(Deadline deadline) {
  const auto done = [&] { return is_done(); };
  if (spin_for_result(done, deadline)) return true;
  // The flag spares all other ops a fence at their end. Either `retire` sees the flag, or this
  // thread sees the final state from here on.
  {
    const std::lock_guard lock(lock_);
    has_sleepers_ = true;
  }
  return done_.sleep(done, deadline);
}

// Queries.

std::shared_ptr<OpContext> Op::context_if_pending() {
  const std::lock_guard lock(lock_);
  return is_done() ? nullptr : context_.shared_from_this();
}

SmallVector<Use, 8> Op::uses() const {
  SmallVector<Use, 8> uses;
  uses.reserve(layout_.uses());
  while (uses.size() < layout_.uses()) uses.push_back(use(uses.size()));
  return uses;
}

std::span<const Use> Op::delegated() const {
  const OpExtras* const extras = find_extras();
  return extras != nullptr ? std::span<const Use>(extras->delegated) : std::span<const Use>();
}

OpRef Op::body_op() {
  const std::lock_guard lock(lock_);
  return find_extras() != nullptr && extras().body ? extras().body : OpRef(*this);
}

std::string Op::label() const {
  const std::string_view name(name_memory(), layout_.name_size());
  const Device* const place = device();
  const std::string_view device = place != nullptr ? std::string_view(place->name()) : "";
  return is_task_ ? task_label(name, location_, device)
                  : scheduler::label(std::string(name), location_, device);
}

std::vector<OpRef> Op::successors(std::optional<EdgeKind> kind) {
  std::vector<OpRef> result;
  const std::lock_guard lock(lock_);
  result.reserve(successors_.size());
  for (const Successor& successor : successors_) {
    if (!kind || successor.kind() == kind) result.emplace_back(successor.op());
  }
  return result;
}

std::vector<TimePoint> Op::signals() {
  const std::lock_guard lock(lock_);
  if (!has_details() || state_.load() >= State::kEnding) return {};
  return details().signals.points;
}

std::vector<OpRef> outstanding_ops(const Device& device) {
  if (device.executor() != nullptr) device.executor()->release_all_forks();
  std::vector<OpRef> ops;
  device.core().timeline().for_each_outstanding([&](PendingValue& pending_value) {
    // The user's own queues have work on this timeline too.
    if (auto* op = dynamic_cast<Op*>(&static_cast<Work&>(pending_value))) ops.emplace_back(*op);
  });
  return ops;
}

}  // namespace tideline::scheduler
