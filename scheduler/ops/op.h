#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tideline/timeline_signal.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/small_vector.h"
#include "base/threading/cache_line.h"
#include "base/threading/job.h"
#include "base/threading/spin_lock.h"
#include "base/threading/waiting.h"
#include "scheduler/ops/body.h"
#include "scheduler/ops/composite_op.h"
#include "scheduler/ops/edge_kind.h"
#include "scheduler/ops/op_context.h"
#include "scheduler/ops/op_details.h"
#include "scheduler/ops/op_layout.h"
#include "scheduler/ops/op_memory.h"
#include "scheduler/ops/op_ref.h"
#include "scheduler/ops/op_spec.h"

namespace tideline::scheduler {

/// What placement expects of a task, in seconds of the steady clock.
struct Estimate {
  double finish = 0;
  float seconds = 0;

  std::int64_t nanoseconds() const { return static_cast<std::int64_t>(seconds * 1e9F) + 1; }
};

/// A node of the dependency graph: a task, a transfer, or other work of the scheduler's own. This
/// class is the node's state machine and its edges. The `OpRunner` does the work.
///
/// The thread that creates an op adds its dependencies and commits it. The op is *ready* once every
/// predecessor has released it. A predecessor does so when it ends, or as soon as it is enqueued if
/// the op's queue can wait for it on the device. An op is *poisoned* once it has a failure, its own
/// or an inherited one. A poisoned op keeps its place in the order, and its body does not run.
/// An *omitted* op does the same, but leaves its data alone, inherits no failure and ends well.
///
/// One block of memory holds the op, its uses, its name and its body: four cache lines for a `call`
/// with one slice.
///
/// Lock order: hazards of buffers (by address), memory space, coherence directory, queue, op. No
/// thread holds the locks of two ops.
class Op final : public Job, public Work {
 public:
  /// An op's state only moves forwards through this list.
  enum class State : std::uint8_t {
    kPending,
    kStarted,
    kEnqueued,
    kAwaitsChildren,  ///< The body has ended, and children that took the op's place have not.
    kEnding,          ///< Raising its timelines. A thread that has seen those waits out this state.
    kCancelled,       ///< Or withdrawn: done for its handles, while it waits for its predecessors.
    kSucceeded,
    kFailed,
  };

  /// What the runner does when it next has the op.
  enum class Step : std::uint8_t {
    kGetData,
    kFetchOnly,  ///< See `Admission::kFetchFirst`.
    kDispatch,   ///< From here on, the op is responsible for its outputs.
    kExecute,
  };

  /// Creates an op whose body is a `BodyType`, followed in memory by `tail` bytes of the body's
  /// own. The op must be committed, and then keeps itself alive until it ends.
  template <class BodyType, class... Arguments>
  static Op& create(const OpSpec& spec, std::size_t tail, Arguments&&... arguments);

  // Building. Only for the thread that owns the op, from `create` or `reopen` until `commit`.

  void add_dependency(Op& earlier, EdgeKind kind) {
    if (!add_edge(earlier, kind, /*is_building=*/true)) return;
    ++new_edges_;
    if (is_on_course() && step_ == Step::kGetData && !earlier.is_on_course())
      device_state().is_on_course.store(false, std::memory_order_relaxed);
  }
  /// Begins to track `is_on_course`, for a queued op with no edges so far and no time points.
  void set_on_course() { device_state().is_on_course.store(true, std::memory_order_relaxed); }
  /// As the user's `.after(earlier)`. Needs a `Trampoline`.
  void follow(Op& earlier);
  /// Makes the op wait for the guard's reader, and then for its decision.
  void set_guard(Guard guard);
  /// Notes bytes that order the op although only its children use them.
  void set_delegated(std::span<const Use> uses);
  /// For a `call` that reduces. The op keeps them until its body has ended.
  void set_partials(std::vector<Partial> partials) { extras().partials = std::move(partials); }
  void set_place(std::uint64_t place) { place_ = place; }
  /// For a transfer: depends on the op that writes its source, which may be a transfer too.
  void add_producer(Op& producer);
  /// Adds the device waits that `other` has so far, if the two ops share a wait domain.
  void copy_waits(Op& other);
  /// Whether the op would go right behind all the work that its device computes on. Only a hint.
  bool is_next_in_line();
  /// At the op's end in its queue: fails it if a launch of its own, or of a predecessor that had
  /// only been enqueued, has failed a bounds check.
  void take_late_failures();
  /// The op stays pending until `wait` calls `release_hold`.
  void add_time_point_wait(std::shared_ptr<TimePointWait> wait);
  void add_signal(TimePoint point, bool is_users = false);
  /// Calls `callback` after the signals that were added before. A cancellation calls it at once.
  void when_done(TimelineSignal::Callback callback);
  void set_estimate(const Estimate& estimate) {
    finish_.store(estimate.finish, std::memory_order_relaxed);
    seconds_.store(estimate.seconds, std::memory_order_relaxed);
  }
  void set_number(std::uint64_t number) { details().number = number; }
  /// Makes the op stand for the tasks of `composite`, as their summary op or their handle.
  void set_composite(std::shared_ptr<CompositeOp> composite);
  /// Counts the op, and `extra_bytes` that it keeps, towards the `PendingLimit` until it ends.
  void count_as_pending(std::size_t extra_bytes = 0) {
    is_counted_as_pending_ = true;
    const std::size_t bytes = layout_.rough_bytes() + (is_queued(route()) ? sizeof(OpDetails) : 0);
    if (auto charge = context_.pending_limit().add_task(bytes + extra_bytes))
      keep(std::move(charge));
  }
  /// Ends the building. Needs a `Trampoline`.
  void commit() {
    if (spare_references_ != 0) drop_spare_references();
    if (is_poisoned()) end_time_point_waits();
    if (decrement_pending(kBuilding - std::exchange(new_edges_, 0)))
      context_.quiescence().add_active(1);
  }
  /// Ends the building after `reopen`. Returns true if the op has its data and waits for nothing,
  /// so that the caller still has it, and must dispatch it.
  [[nodiscard]] bool commit_or_keep() {
    const bool is_kept = step_ == Step::kDispatch && waits_for_nothing() && !is_poisoned();
    is_kept ? pending_count_.store(0, std::memory_order_relaxed) : commit();
    return is_kept;
  }
  /// In place of `commit`, for a task with no uses and no edges that the calling task submits to
  /// its own device: see `HostExecutor::fork`. Until the op is detached, the calling task stands
  /// for it in the `QuiescenceCounter`, in the `PendingLimit` and on the device's timeline.
  void commit_as_fork() {
    pending_count_.store(0, std::memory_order_relaxed);
    step_ = Step::kExecute;
    device()->executor()->fork(*this, /*parent=*/*current_op);
  }
  /// In place of `commit`: the op stands for user code that is running, and ends at `release_end`.
  void commit_as_running();

  // Running. Only for the thread that has the ready op.

  Step step() const { return step_; }
  void set_step(Step step) { step_ = step; }
  Body& body() { return *std::launder(static_cast<Body*>(body_memory())); }
  /// Where the body is, or was.
  void* body_memory() const { return tail() + layout_.body_offset(); }
  DeviceState& device_state() { return details().device; }
  /// Null if the op has never had a `device_state`.
  const DeviceState* find_device_state() const {
    const OpDetails* details = details_.load(std::memory_order_acquire);
    return details != nullptr ? &details->device : nullptr;
  }
  /// Starts building again, so that the op can depend on the transfers of its data.
  void reopen() { pending_count_.store(kBuilding, std::memory_order_relaxed); }
  bool has_new_edges() const { return new_edges_ != 0; }
  /// Makes the op wait again, until `release_hold`. It does not count as active meanwhile, so the
  /// caller must be waiting for some other pending op.
  void suspend();
  /// Only before the op gets its data.
  void replace_buffer(std::size_t use, BufferState& buffer) {
    PackedUses::replace_buffer(tail(), layout_.has_tiles(), use, buffer);
  }
  /// Only before the op gets its data. The op drops its waits on the device unless it can still
  /// make them, so the caller must have handed those to another op.
  void move_to(Device& device, Route route);
  /// Whether the op is already certain to start after `other` ends. It may give false negatives.
  bool is_ordered_after(const Op& other) const;
  /// Asks the op's guard, if it has one that has not been asked.
  void decide() {
    if (fate_.load(std::memory_order_relaxed) == Fate::kUndecided) ask_guard();
  }
  /// Returns whether the op is to get its data. If so, it cannot be withdrawn from here on.
  bool begin_claiming();
  bool has_claimed() const { return (progress_.load(std::memory_order_relaxed) & kClaimed) != 0; }
  /// The op has its data, and its views still have their contents, so it may be withdrawn again.
  void allow_withdrawal() { progress_.store(0, std::memory_order_release); }
  /// Called before the op goes to an executor's queue. From here on, any thread may `take` it.
  void offer() {
    step_ = Step::kExecute;
    progress_.store(progress_.load(std::memory_order_relaxed) | kOffered,
                    std::memory_order_release);
  }
  /// Returns whether the body may run. From here on, a cancellation cannot skip the op.
  bool start();
  /// The same for a fork that the calling thread has reclaimed. It needs no lock: see
  /// `Cancellation`.
  void start_reclaimed() { state_.store(State::kStarted, std::memory_order_relaxed); }
  /// Called when the body has returned. Returns false if the op ends only at a `release_end`.
  bool may_end() { return !is_deferred_ || deferral().release(); }
  bool is_deferred() const { return is_deferred_; }

  /// The children that the op's body has submitted, or null. Only for the body's thread.
  Family* family() const;
  std::span<const Partial> partials() const;
  void set_family(std::shared_ptr<Family> family);
  /// From the body: the op is to end only after `end`, which must then call `end_with_children`.
  /// `body` stands for the body alone. It is held, and the op releases it when the body has ended.
  void share_place(Op& body, Op& end);
  /// In place of `retire`, if `begin_ending` has left the op in `State::kAwaitsChildren`.
  void await_children();
  /// `failure` is a child's, or null. It fails the op's handles and spares the op's outputs.
  void end_with_children(const FailureRef& failure);
  /// The uses whose bytes a poisoned op leaves failed, if it writes them.
  SmallVector<Use, 8> spoiled_uses();

  /// In place of all the steps below, for a reclaimed fork that has ended well and has nobody to
  /// tell. Returns false, and does nothing, for any other op.
  bool try_retire_quietly() {
    if (is_counted_as_active_ || has_details()) return false;
    const std::lock_guard lock(lock_);
    if (has_sleepers_ || !successors_.empty()) return false;
    progress_.store(kLeftReference, std::memory_order_relaxed);
    state_.store(State::kSucceeded, std::memory_order_release);
    return true;
  }
  /// Ending, first step: drops what the op keeps, and returns the state that it had.
  State begin_ending() {
    const State before = state_.load(std::memory_order_relaxed);
    has_details() ? drop_kept(before) : state_.store(State::kEnding, std::memory_order_relaxed);
    return before;
  }
  /// Whether the op may have signals or a failure.
  bool has_details() const { return details_.load(std::memory_order_acquire) != nullptr; }
  bool has_signals() { return !details().signals.points.empty(); }
  Signals take_signals() { return std::exchange(details().signals, {}); }
  /// Fixes and returns the error that the op's waiters get, which is null unless it is poisoned.
  std::exception_ptr settle_error();
  /// Ending, last step: wakes the op's waiters and releases its successors. The op and its context
  /// may be gone afterwards. Needs a `Trampoline`.
  void retire();

  // Everything below is thread-safe.

  /// Adds one more thing that the op waits for, until `release_hold`. The op must be held already.
  void add_hold() { pending_count_.fetch_add(1, std::memory_order_relaxed); }
  void release_hold() {
    if (decrement_pending(1)) context_.quiescence().add_active(1);
  }
  /// As `add_dependency`, for a committed op that is held.
  void add_late_dependency(Op& earlier, EdgeKind kind);
  /// Has the queues report the end of the op, or of the tasks that it stands for, without delay.
  void ask_for_report();
  bool is_held() const { return pending_count_.load() != 0; }
  /// Notes a predecessor that exists only for this op. If this op is poisoned or withdrawn, the
  /// helper stops waiting for time points too.
  void add_helper(Op& helper);
  /// Starts an op that waits in an executor's queue, for the caller to give to `OpRunner::execute`.
  /// Returns false if the op is not there, or another thread has taken it.
  bool take() {
    return progress_.load(std::memory_order_acquire) % kTaken >= kOffered &&
           take(/*is_queue=*/false);
  }

  /// Destroys `object` before anyone can see the op end. At a cancellation, the destructor runs
  /// under the op's lock.
  void keep(std::shared_ptr<void> object, Until until = Until::kEnd);

  /// Poisons the op with a failure of its own, unless it is poisoned already.
  void fail(ErrorCode code, const std::exception_ptr& error);
  void fail(const std::exception_ptr& error) { fail(code_of(error), error); }
  /// Makes an op that has started end as cancelled.
  void fail_as_stopped();
  /// Poisons the op with a predecessor's failure, unless it ignores failures.
  void inherit(const FailureRef& failure) {
    if (!ignores_failures_ && !is_shielded()) take_failure(failure);
  }
  /// As `inherit`, even if the op ignores failures: for a failure of work that it stands for.
  void take_failure(const FailureRef& failure);
  bool is_poisoned() const { return fate_.load() == Fate::kPoisoned; }
  /// False if the op is poisoned or omitted, or waits for its guard's decision.
  bool will_run() const { return fate_.load() == Fate::kRuns; }
  FailureRef failure() { return is_poisoned() ? details().failure.cause : nullptr; }
  /// What the waiters of a poisoned op get, once it is done.
  std::exception_ptr error() { return details().failure.error; }

  /// Sets what `Task::withdraw` does once the op has started. `action` returns whether it was in
  /// time.
  void on_withdraw(std::function<bool()> action);
  void set_round_count(RoundTally count);
  RoundTally round_count();
  /// What `cancel` does once the op has started. The second is null if no request has been made.
  StopRequest& stop_request() { return details().stop_request; }
  StopRequest* made_stop_request() {
    return has_details() && stop_request().is_made() ? &stop_request() : nullptr;
  }

  /// From the body: the op ends only after as many calls of `release_end`, on any thread.
  void defer_end();
  void release_end();
  Deferral& deferral() { return details().deferral; }
  /// Null if the op has never had a `deferral`.
  const Deferral* find_deferral() const {
    const OpDetails* const details = details_.load(std::memory_order_acquire);
    return details != nullptr ? &details->deferral : nullptr;
  }

  State state() const { return state_.load(std::memory_order_acquire); }
  bool has_succeeded() const { return state() == State::kSucceeded; }
  bool has_failed() const { return state() == State::kFailed; }
  /// Whether the op has succeeded or failed, and has released its successors.
  bool is_retired() const { return state() >= State::kSucceeded; }
  /// Whether a worker runs the op's body, and the op will end with that. This is a hint.
  bool is_running_on_worker() const {
    return route() == Route::kWorker && state() == State::kStarted &&
           (find_deferral() == nullptr || !find_deferral()->is_held());
  }
  /// Whether the op is retired or cancelled, so that its handles need not wait.
  bool is_done() const { return state_.load() >= State::kCancelled; }
  /// As `is_done`. If the op is not done, this also asks its queue to report its end promptly.
  bool poll();
  /// Waits until the op is done, well or not. Returns false if `deadline` comes first.
  bool await(Deadline deadline) { return poll() || sleep_until_done(deadline) || poll(); }

  OpContext& context() const { return context_; }
  /// Null once the op is done, as its context may be gone then.
  std::shared_ptr<OpContext> context_if_pending();
  // Relaxed, since `move_to` is ordered before all uses of these two but messages and hints.
  Device* device() const { return device_.load(std::memory_order_relaxed); }
  Route route() const { return route_.load(std::memory_order_relaxed); }
  /// Whether the op is known to reach its queue whatever the program does next: it waits for no
  /// time point and no work on the host, directly or through other ops.
  bool is_on_course() const {
    const DeviceState* const state = find_device_state();
    return state != nullptr && state->is_on_course.load(std::memory_order_relaxed);
  }
  bool is_task() const { return is_task_; }
  bool ignores_failures() const { return ignores_failures_; }
  bool asks_admission() const { return asks_admission_; }
  trace::Id trace_id() const { return trace_id_; }
  Estimate estimate() const {
    return {finish_.load(std::memory_order_relaxed), seconds_.load(std::memory_order_relaxed)};
  }
  std::optional<std::uint64_t> number() { return details().number; }
  CompositeOp* composite() const {
    return is_composite_ ? details_.load(std::memory_order_relaxed)->composite.get() : nullptr;
  }
  std::size_t use_count() const { return layout_.uses(); }
  Use use(std::size_t index) const { return PackedUses(tail(), layout_.has_tiles())[index]; }
  SmallVector<Use, 8> uses() const;
  std::span<const Use> delegated() const;
  /// Rises with the time of submission. A child that takes its parent's place has the parent's.
  std::uint64_t place() const { return place_; }
  /// The op that stands for this op's body: the op itself, unless children share its place.
  OpRef body_op();

  /// What messages call the op.
  std::string label() const;
  /// All successors, or those with edges of one kind.
  std::vector<OpRef> successors(std::optional<EdgeKind> kind = {});
  /// The time points that the op has yet to signal.
  std::vector<TimePoint> signals();

  /// The op whose body the calling thread runs as a worker, or null.
  static Op* current() { return current_op; }
  /// Makes an op the current one while it lives.
  class Running {
   public:
    explicit Running(Op& op) : outer_(std::exchange(current_op, &op)) {}
    explicit Running(std::nullptr_t) : outer_(std::exchange(current_op, nullptr)) {}
    ~Running() { current_op = outer_; }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;

   private:
    Op* outer_;
  };

  // Ownership. The high half of the count is for `Task` handles, which want a completion event.
  static constexpr std::uint64_t kReference = 1;
  static constexpr std::uint64_t kHandle = (std::uint64_t{1} << 32) + kReference;
  /// Only before the op is submitted, while no other thread knows of it. It also takes a spare
  /// reference for each use, which saves the hazards an atomic change. `commit` drops the unused
  /// ones.
  void add_first_handle() {
    spare_references_ = std::min<std::size_t>(layout_.uses(), 7) & 7;
    shares_.store((1 + spare_references_) * kReference + kHandle, std::memory_order_relaxed);
  }
  void retain(std::uint64_t share) { shares_.fetch_add(share, std::memory_order_relaxed); }
  void release(std::uint64_t share) {
    // No other thread can reach an op whose last share this is, so that needs no atomic change.
    if (shares_.load(std::memory_order_acquire) == share ||
        shares_.fetch_sub(share, std::memory_order_acq_rel) == share)
      destroy();
  }
  /// Also releases the op's own reference, if `try_retire_quietly` has left that to the handles.
  void release_handle() {
    // The count is read first. Otherwise another handle could take that reference in between.
    const bool is_last = shares_.load(std::memory_order_acquire) == kHandle + kReference;
    if (progress_.load(std::memory_order_relaxed) != kLeftReference) return release(kHandle);
    if (is_last) return destroy();
    release(progress_.exchange(0, std::memory_order_relaxed) != 0 ? kHandle + kReference : kHandle);
  }

 private:
  friend class Cancellation;
  friend class HazardRef;
  friend class Withdrawal;

  enum class Fate : std::uint8_t { kRuns, kUndecided, kOmitted, kPoisoned };

  // The bits of `progress_`.
  static constexpr std::uint8_t kClaimed = 1;  // See `begin_claiming`.
  static constexpr std::uint8_t kOffered = 2;
  static constexpr std::uint8_t kTaken = 4;
  static constexpr std::uint8_t kLeftReference = 8;  // See `release_handle`.

  /// A successor and the kind of its edge, in one word.
  class Successor {
   public:
    Successor(Op& op, EdgeKind kind)
        : word_(reinterpret_cast<std::uintptr_t>(&op) | static_cast<std::uintptr_t>(kind)) {}
    Op& op() const { return *reinterpret_cast<Op*>(word_ & ~std::uintptr_t{7}); }
    EdgeKind kind() const { return static_cast<EdgeKind>(word_ & 7); }

   private:
    std::uintptr_t word_;
  };
  using Successors = SmallVector<Successor, 4, OpAllocator<Successor>>;

  /// Part of the pending count while an op is being built, so that no predecessor can start it.
  static constexpr std::uint32_t kBuilding = std::uint32_t{1} << 31;

  /// It also fills in the rest of the block, up to the body.
  Op(const OpSpec& spec, OpLayout layout);
  ~Op() = default;
  void destroy() noexcept;
  void drop_details() noexcept;
  OpDetails& details() {
    OpDetails* const details = details_.load(std::memory_order_acquire);
    return details != nullptr ? *details : make_details();
  }
  OpDetails& make_details();
  OpExtras* find_extras() const {
    const OpDetails* const details = details_.load(std::memory_order_acquire);
    return details != nullptr ? details->extras.load(std::memory_order_acquire) : nullptr;
  }
  /// `lock_` must be held, unless no other thread knows of the op.
  OpExtras& extras();
  /// The rest of the op's block.
  std::byte* tail() const {
    return reinterpret_cast<std::byte*>(const_cast<Op*>(this)) + sizeof(Op);
  }
  char* name_memory() const { return reinterpret_cast<char*>(tail() + layout_.name_offset()); }
  /// Only if `OpLayout::follows`.
  Followed& followed() const { return static_cast<Followed*>(body_memory())[-1]; }

  /// Whether the op, which is being built, has neither edges nor holds. No other thread changes its
  /// waits then.
  bool waits_for_nothing() const {
    return new_edges_ == 0 && pending_count_.load(std::memory_order_acquire) == kBuilding;
  }
  void retain_while_building() {
    spare_references_ != 0 ? void(--spare_references_) : retain(kReference);
  }
  void drop_spare_references() {
    shares_.fetch_sub(spare_references_ * kReference, std::memory_order_relaxed);
    spare_references_ = 0;
  }
  bool add_edge(Op& earlier, EdgeKind kind, bool is_building);
  bool try_wait_on_device(const Op& earlier, bool is_building);
  bool add_edge_slowly(Op& earlier, EdgeKind kind);
  bool add_successor(Op& op, EdgeKind kind);
  [[nodiscard]] bool decrement_pending(std::uint32_t count);
  bool can_wait_on_device_for(const Op& earlier) const;
  void add_wait(QueuePoint point, std::uint64_t depth);
  void add_unproven(Op& earlier);
  void request_completion_event();
  void end_time_point_waits();
  void ask_guard();
  void count_as_running();
  void count_apart_from_parent();
  bool take(bool is_queue);
  void start_locked();
  bool is_shielded() const;
  bool passes_failure(Successor successor);
  void inherit_from(Op& earlier);
  void drop_kept(State before);
  bool sleep_until_done(Deadline deadline);

  void run() noexcept override;
  void detach() noexcept override;
  void encode(Encoder& encoder) noexcept override { context_.runner().encode(*this, encoder); }
  void on_enqueued(QueuePoint point) noexcept override;
  bool is_watched() const noexcept override;
  Attachment attachment() const noexcept override;
  bool is_quick() const noexcept override { return find_device_state()->is_quick; }
  void on_end(const std::exception_ptr& fault) noexcept override {
    context_.runner().on_queue_end(*this, fault);
  }

  static inline constinit thread_local Op* current_op = nullptr;

  // These four fill the padding of `Work`.
  SpinLock lock_;
  std::atomic<State> state_{State::kPending};  // It changes under `lock_`.
  bool has_sleepers_ = false;                  // On `done_`. It changes under `lock_`.
  EventCount done_;

  // Adding an edge from this op reads no further than this cache line.
  std::atomic<std::uint64_t> shares_{kReference};
  Successors successors_;
  std::atomic<std::uint32_t> pending_count_{kBuilding};
  std::uint32_t hazard_refs_ = 0;  // See `HazardRef`.
  const trace::Id trace_id_;
  std::atomic<Route> route_;
  const bool is_task_ : 1;
  const bool ignores_failures_ : 1;
  const bool asks_admission_ : 1;
  bool is_composite_ : 1 = false;
  std::atomic<bool> is_awaited_{false};  // Something on the host waits for the op's end.
  std::atomic<Fate> fate_{Fate::kRuns};  // It changes under `lock_`.

  std::atomic<OpDetails*> details_{nullptr};  // Owned. Its fields change under `lock_`.
  OpContext& context_;
  std::atomic<Device*> device_;
  const std::source_location location_;
  std::uint64_t place_ = 0;
  std::atomic<double> finish_{0};
  std::atomic<float> seconds_{0};
  std::uint32_t new_edges_ = 0;  // Those added since the building began.
  [[no_unique_address]] const OpLayout layout_;
  std::atomic<std::uint8_t> progress_{0};  // From the op's offer to its end, under `lock_`.
  // Only the thread that builds or runs the op changes these.
  Step step_ : 2 = Step::kGetData;
  bool is_counted_as_pending_ : 1 = false;
  bool is_deferred_ : 1 = false;
  bool is_counted_as_active_ : 1 = false;
  std::uint8_t spare_references_ : 3 = 0;
};

/// The op of the task that the calling worker runs. See `Body::acting_op`.
inline Op& current_task(bool exactly) {
  return Op::current()->body().acting_op(*Op::current(), exactly);
}

/// The ops that have a value of the device's timeline and have not ended, oldest first. Forks that
/// have not started get their values now.
std::vector<OpRef> outstanding_ops(const Device& device);

inline OpRef::OpRef(Op& op) : op_(&op) { op.retain(Op::kReference); }

inline OpRef::OpRef(const OpRef& other) : op_(other.op_) {
  if (op_ != nullptr) op_->retain(Op::kReference);
}

inline OpRef::~OpRef() {
  if (op_ != nullptr) op_->release(Op::kReference);
}

inline void OpRef::drop_if_succeeded() {
  if (op_ != nullptr && (op_->has_succeeded() || op_->state() == Op::State::kAwaitsChildren))
    *this = {};
}

// The rest is the fast path of a submission, which must be inlined into its callers.

inline Op::Op(const OpSpec& spec, OpLayout layout)
    : Job(spec.priority),
      trace_id_(spec.context.tracer().on_created(spec)),
      route_(spec.route),
      is_task_(spec.is_task),
      ignores_failures_(spec.ignores_failures),
      asks_admission_(spec.asks_admission),
      context_(spec.context),
      device_(spec.device),
      location_(spec.location),
      layout_(layout) {
  static_assert(sizeof(Op) == OpLayout::kOpBytes);
  PackedUses::pack(spec.uses, layout.has_tiles(), tail());
  if (layout.name_size() != 0) spec.name.copy(name_memory(), layout.name_size());
  if (spec.follows) new (&followed()) Followed;
  if (is_queued(spec.route)) details_.store(new OpDetails, std::memory_order_relaxed);
}

template <class BodyType, class... Arguments>
Op& Op::create(const OpSpec& spec, std::size_t tail, Arguments&&... arguments) {
  static_assert(alignof(BodyType) <= alignof(Op));
  const std::size_t body_bytes = sizeof(BodyType) + tail;
  const OpLayout layout(spec, body_bytes);
  Op* const op =
      new (allocate_op_memory(layout.block_bytes(body_bytes), !spec.is_fork)) Op(spec, layout);
  try {
    new (op->tail() + layout.body_offset()) BodyType(std::forward<Arguments>(arguments)...);
  } catch (...) {
    op->destroy();
    throw;
  }
  return *op;
}

/// Returns whether the op now waits for one more predecessor.
inline bool Op::add_edge(Op& earlier, EdgeKind kind, bool is_building) {
  if (&earlier == this || earlier.has_succeeded()) return false;
  if (trace_id_ != 0 && kind != EdgeKind::kLifetime)
    context_.tracer().on_dependency(earlier.trace_id_, trace_id_);
  if (!is_queued(earlier.route()) && !earlier.is_composite_) {
    const std::lock_guard lock(earlier.lock_);
    if (earlier.state_.load(std::memory_order_relaxed) <= State::kStarted)
      return earlier.add_successor(*this, kind);
  } else if (kind != EdgeKind::kLifetime && try_wait_on_device(earlier, is_building)) {
    return false;
  }
  return add_edge_slowly(earlier, kind);
}

/// Returns whether `op` is a new successor. `lock_` must be held.
inline bool Op::add_successor(Op& op, EdgeKind kind) {
  // Several uses of one task often lead to the same predecessor. The strongest edge counts.
  const bool is_new = successors_.empty() || &successors_.back().op() != &op ||
                      std::max(kind, successors_.back().kind()) >= EdgeKind::kAfter;
  if (is_new) {
    successors_.push_back({op, kind});
  } else {
    successors_.back() = {op, std::min(kind, successors_.back().kind())};
  }
  return is_new;
}

/// Hands the op to the `Trampoline` if it is now ready. Returns whether the op has become active,
/// which the caller must tell the `QuiescenceCounter` before its `Trampoline` ends.
inline bool Op::decrement_pending(std::uint32_t count) {
  // Acquire and release, so that the op sees everything that its predecessors did.
  if (pending_count_.fetch_sub(count, std::memory_order_acq_rel) != count) return false;
  Trampoline::defer(*this);
  if (is_counted_as_active_) return false;
  return is_counted_as_active_ = true;
}

}  // namespace tideline::scheduler
