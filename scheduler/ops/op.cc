// An op's creation, and its links to others.

#include "scheduler/ops/op.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/label.h"
#include "base/threading/cache_line.h"
#include "scheduler/execution/device.h"
#include "scheduler/ops/op_memory.h"
#include "scheduler/ops/time_point_waits.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {
namespace {

std::uint16_t kept_size(std::string_view name) {
  return static_cast<std::uint16_t>(
      std::min<std::size_t>(name.size(), std::numeric_limits<std::uint16_t>::max()));
}

bool is_queued(Route route) { return route >= Route::kCompute; }
bool is_transfer(Route route) { return route >= Route::kCopyIn; }

}  // namespace

[[gnu::flatten]] Op* Op::allocate(const OpSpec& spec, std::size_t body_size) {
  const bool has_tiles = PackedUses::has_tiles(spec.uses);
  const std::size_t bytes =
      sizeof(Op) + bytes_before_body(spec.uses.size(), has_tiles, kept_size(spec.name)) + body_size;
  Op* const op = new (allocate_op_memory(bytes)) Op(spec, has_tiles);
  op->cache_lines_ =
      static_cast<std::uint8_t>(std::min<std::size_t>(divide_up(bytes, kCacheLine), 255));
  PackedUses::pack(spec.uses, has_tiles, op->tail());
  if (!spec.name.empty()) spec.name.copy(op->name_memory(), op->name_size_);
  return op;
}

Op::Op(const OpSpec& spec, bool has_tiles)
    : Job(spec.priority),
      trace_id_(spec.scheduler.tracer().on_created(spec)),
      route_(spec.route),
      is_task_(spec.is_task),
      ignores_failures_(spec.ignores_failures),
      asks_admission_(spec.asks_admission),
      has_tiles_(has_tiles),
      scheduler_(spec.scheduler),
      device_(spec.device),
      location_(spec.location),
      use_count_(static_cast<std::uint32_t>(spec.uses.size())),
      name_size_(kept_size(spec.name)) {
  static_assert(sizeof(Op) == 184, "a call with two slices would no longer fit 256 bytes");
  if (is_queued(route_)) details_.store(new Details, std::memory_order_relaxed);
}

Op::~Op() { delete details_.load(std::memory_order_relaxed); }

[[gnu::noinline]] void Op::destroy() noexcept {
  const std::size_t bytes = cache_lines_ * kCacheLine;
  this->~Op();
  free_op_memory(this, bytes);
}

Op::Details& Op::details() {
  Details* details = details_.load(std::memory_order_acquire);
  if (details != nullptr) return *details;
  auto made = std::make_unique<Details>();
  return details_.compare_exchange_strong(details, made.get()) ? *made.release() : *details;
}

SmallVector<Use, 8> Op::uses() const {
  SmallVector<Use, 8> uses;
  uses.reserve(use_count_);
  while (uses.size() < use_count_) uses.push_back(packed_uses()[uses.size()]);
  return uses;
}

std::string Op::label() const {
  const std::string_view name(name_memory(), name_size_);
  const std::string_view device = device_ != nullptr ? std::string_view(device_->name()) : "";
  return is_task_ ? task_label(name, location_, device)
                  : scheduler::label(std::string(name), location_, device);
}

bool Op::can_wait_on_device_for(const Op& earlier) const {
  return is_queued(route_) && is_queued(earlier.route_) &&
         device_->wait_domain() == earlier.device_->wait_domain();
}

void Op::add_dependency(Op& earlier, EdgeKind kind) {
  new_edges_ += add_edge_from(earlier, kind) ? 1 : 0;
}

void Op::add_producer(Op& producer) {
  details().writer = is_transfer(producer.route_) ? producer.details().writer : OpRef(producer);
  add_dependency(producer, EdgeKind::kData);
}

void Op::add_late_dependency(Op& earlier, EdgeKind kind) {
  add_hold();
  if (!add_edge_from(earlier, kind)) pending_count_.fetch_sub(1, std::memory_order_relaxed);
}

/// Returns whether that makes one more thing that holds it back.
bool Op::add_edge_from(Op& earlier, EdgeKind kind) {
  if (&earlier == this || earlier.has_succeeded()) return false;
  if (trace_id_ != 0 && kind != EdgeKind::kLifetime)
    scheduler_.tracer().on_linked(earlier.trace_id_, trace_id_);
  if (!is_queued(earlier.route_)) {
    const std::lock_guard lock(earlier.lock_);
    if (earlier.state_.load(std::memory_order_relaxed) <= State::kStarted)
      return earlier.add_successor(*this, kind);
  }
  return add_edge_slowly(earlier, kind);
}

/// `lock_` must be held. Returns whether `op` is a new one.
inline bool Op::add_successor(Op& op, EdgeKind kind) {
  // Uses of one task often lead to the same op; the stronger link is the lower one.
  const bool is_new = successors_.empty() || &successors_.back().op() != &op;
  if (is_new) {
    successors_.push_back({op, kind});
  } else {
    successors_.back() = {op, std::min(kind, successors_.back().kind())};
  }
  return is_new;
}

/// The rest of `add_edge_from`, which also copes with an op that is in a queue, ending or
/// cancelled.
[[gnu::noinline]] bool Op::add_edge_slowly(Op& earlier, EdgeKind kind) {
  std::unique_lock lock(earlier.lock_);
  const State state = earlier.state_.load(std::memory_order_relaxed);
  const bool on_device = can_wait_on_device_for(earlier);
  if (kind == EdgeKind::kLifetime && state == State::kEnqueued) return false;
  const bool is_let_go = (on_device && state == State::kEnqueued) ||
                         (kind == EdgeKind::kStatusOnly && state == State::kCancelled);
  bool is_new = false;
  if (state < State::kSucceeded && !is_let_go) {
    is_new = earlier.add_successor(*this, kind);
    kind = earlier.successors_.back().kind();
    if (!on_device && kind != EdgeKind::kLifetime && is_queued(earlier.route_)) earlier.want_end();
    // A cancelled op may stay for long, and what needs it need not.
    if (state != State::kCancelled) return is_new;
  }
  const bool inherits =
      passes_failures(kind) && earlier.is_poisoned_.load(std::memory_order_relaxed);
  const FailureRef failure = inherits ? earlier.details().failure : nullptr;
  DeviceQueue* queue = state == State::kEnqueued ? earlier.details().queue : nullptr;
  lock.unlock();
  if (queue != nullptr) add_wait({queue, earlier.value()}, earlier.details().depth);
  if (failure) inherit_from(earlier);
  if (failure && (is_new || failure->is_cancellation())) skip_if_poisoned();
  return is_new;
}

bool Op::is_ordered_after(const Op& other) const {
  const State state = other.state_.load(std::memory_order_acquire);
  if (state != State::kEnqueued) return state >= State::kSucceeded;
  if (!is_queued(route_)) return false;
  const DeviceQueue* queue = other.details_.load(std::memory_order_relaxed)->queue;
  return std::ranges::any_of(details_.load(std::memory_order_relaxed)->waits, [&](QueuePoint wait) {
    return wait.queue == queue && wait.value >= other.value();
  });
}

void Op::copy_waits(Op& other) {
  if (!can_wait_on_device_for(other)) return;
  std::unique_lock lock(other.lock_);
  const SmallVector<QueuePoint, 2> waits = other.details().waits;
  const std::uint64_t depth = other.details().depth;
  lock.unlock();
  for (const QueuePoint& point : waits) add_wait(point, depth);
}

void Op::add_wait(QueuePoint point, std::uint64_t depth) {
  const std::lock_guard lock(lock_);
  details().depth = std::max(details().depth, depth);
  auto& waits = details().waits;
  auto* const known = std::ranges::find(waits, point.queue, &QueuePoint::queue);
  if (known == waits.end()) return waits.push_back(point);
  known->value = std::max(known->value, point.value);
}

/// `lock_` must be held, which keeps the op from ending and so its queue alive.
void Op::want_end() {
  awaited_.store(true, std::memory_order_relaxed);
  if (state_.load(std::memory_order_relaxed) == State::kEnqueued)
    details().queue->request_completion_event(value());
}

void Op::keep(std::shared_ptr<void> object, Until until) {
  const std::lock_guard lock(lock_);
  if (until == Until::kEndOrCancellation && state_.load() == State::kCancelled) return;
  details().kept.emplace_back(std::move(object), until);
}

void Op::add_signal(TimePoint point, bool is_users) {
  details().has_users_signal |= is_users;
  details().signals.push_back(std::move(point));
  awaited_.store(true, std::memory_order_relaxed);
}

void Op::when_done(TimelineSignal::Callback callback) {
  std::shared_ptr<TimelineSignal> signal = make_host_signal();
  signal->when_reached(1, std::move(callback));
  add_signal({std::move(signal), 1});
}

void Op::add_time_point_wait(std::shared_ptr<TimePointWait> wait) {
  ++new_edges_;
  const std::lock_guard lock(lock_);
  details().time_point_waits.push_back(std::move(wait));
}

void Op::end_time_point_waits() {
  std::unique_lock lock(lock_);
  const std::vector<std::shared_ptr<TimePointWait>> time_point_waits =
      std::exchange(details().time_point_waits, {});
  lock.unlock();
  for (const std::shared_ptr<TimePointWait>& wait : time_point_waits) wait->open(nullptr);
}

void Op::set_composite(std::shared_ptr<CompositeOp> composite) {
  details().composite = std::move(composite);
  is_composite_ = true;
}

void Op::adopt_running_code() {
  pending_count_.store(0, std::memory_order_relaxed);
  state_.store(State::kStarted, std::memory_order_relaxed);
  step_ = Step::kExecute;
  is_deferred_ = true;
  details().deferrals.store(1);
  scheduler_.quiescence().add_active(1);
  device_->core().timeline().take(*this);
}

void Op::reopen() { pending_count_.store(kBuilding, std::memory_order_relaxed); }

void Op::commit() {
  if (is_poisoned_.load()) end_time_point_waits();
  const std::uint32_t links = std::exchange(new_edges_, 0);
  if (decrement_pending(kBuilding - links)) scheduler_.quiescence().add_active(1);
}

void Op::release_hold() {
  if (decrement_pending(1)) scheduler_.quiescence().add_active(1);
}

/// Defers the op if nothing holds it back any more. Returns whether that makes it active, which the
/// caller must count before its `Trampoline` ends.
bool Op::decrement_pending(std::uint32_t count) {
  // Acquire and release: the op sees all that those before it did.
  if (pending_count_.fetch_sub(count, std::memory_order_acq_rel) != count) return false;
  Trampoline::defer(*this);
  if (is_counted_as_active_) return false;
  return is_counted_as_active_ = true;
}

FailureRef Op::failure() {
  if (!is_poisoned_.load(std::memory_order_acquire)) return nullptr;
  return details().failure;  // It never changes once it is set.
}

/// `earlier` has a failure. A transfer may meet a device's fault before the writer of its bytes
/// does, so only now can it be told whether those were good.
void Op::inherit_from(Op& earlier) {
  const auto has_lost_good_bytes = [&] {
    if (!is_transfer(earlier.route_)) return false;
    const OpRef& writer = earlier.details().writer;
    return !writer || !writer->failure();
  };
  if (!ignores_failures_ || (is_task_ && has_lost_good_bytes())) take_failure(earlier.failure());
}

void Op::take_failure(const FailureRef& failure) {
  {
    const std::lock_guard lock(lock_);
    if (is_poisoned_.load()) return;
    details().failure = failure;
    is_poisoned_.store(true);
  }
  end_time_point_waits();
}

void Op::fail(ErrorCode code, const std::exception_ptr& error) {
  if (is_poisoned_.load()) return;
  FailureRef failure = scheduler_.failures().add(code, label(), error);
  const std::lock_guard lock(lock_);
  if (is_poisoned_.load()) return;
  details().failure = std::move(failure);
  details().failure_is_own = true;
  is_poisoned_.store(true);
}

void Op::fail_as_stopped() {
  fail(std::make_exception_ptr(Error(ErrorCode::kCancelled, "it was cancelled after its start")));
}

std::vector<OpRef> Op::successors() {
  std::vector<OpRef> result;
  const std::lock_guard lock(lock_);
  result.reserve(successors_.size());
  for (const Successor& successor : successors_) result.emplace_back(successor.op());
  return result;
}

std::vector<TimePoint> Op::signals() {
  const std::lock_guard lock(lock_);
  const Details* details = details_.load(std::memory_order_acquire);
  return details != nullptr && state_.load() < State::kEnding ? details->signals
                                                              : std::vector<TimePoint>();
}

}  // namespace tideline::scheduler
