#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tideline/access.h>
#include <tideline/timeline_signal.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/small_vector.h"
#include "base/threading/cache_line.h"
#include "base/threading/job.h"
#include "base/threading/spin_lock.h"
#include "base/threading/waiting.h"
#include "devices/submission/device_queue.h"
#include "scheduler/ops/body.h"
#include "scheduler/ops/composite_op.h"
#include "scheduler/ops/failure.h"
#include "scheduler/ops/op_memory.h"
#include "scheduler/ops/tracer.h"
#include "scheduler/ops/use.h"
#include "scheduler/regions/region.h"

namespace tideline::scheduler {

class Device;
class TimePointWait;
class Instance;
class Op;
class Scheduler;

/// Where an op's body runs.
enum class Route : std::uint8_t {
  kInline,   ///< On whichever thread finds it ready. Never user code.
  kWorker,   ///< On its device's executor.
  kCompute,  ///< In one of its device's queues, as are the next two.
  kCopyIn,
  kCopyOut,
};

/// Why an op follows another.
enum class EdgeKind : std::uint8_t {
  kData,        ///< It is skipped if the other fails.
  kOrderOnly,   ///< It only must not come first.
  kLifetime,    ///< It only waits until the other has ended or is enqueued.
  kStatusOnly,  ///< As `kData`, for one that touches no data: a cancellation lets it go at once.
};

inline bool passes_failures(EdgeKind kind) {
  return kind == EdgeKind::kData || kind == EdgeKind::kStatusOnly;
}

/// What placement expects of a task, in seconds of the steady clock.
struct Estimate {
  double finish = 0;
  float seconds = 0;

  std::int64_t nanoseconds() const { return static_cast<std::int64_t>(seconds * 1e9F) + 1; }
};

/// What an op of the scheduler's own does to memory, as a trace shows it.
struct Traffic {
  Trace::Kind kind = Trace::Kind::kWork;
  std::size_t bytes = 0;
  std::size_t tasks = 1;  ///< For `kWork`: a piece of a plan has several.
};

struct OpSpec {
  Scheduler& scheduler;
  Device* device = nullptr;
  Route route = Route::kInline;
  /// Messages call a task by its name and location, and any other op by its name alone.
  bool is_task = false;
  std::string_view name = {};
  std::source_location location = {};
  int priority = 0;
  /// It runs even if what it needs has failed; but no task does if a transfer has, unless the
  /// op that put those bytes on a device failed too.
  bool ignores_failures = false;
  bool asks_admission = false;  ///< See `Body::admit`.
  bool is_join = false;         ///< It only passes waits on, so a trace does not show it.
  std::span<const Use> uses = {};
  Traffic traffic = {};
};

/// Shares an op. It does not count as a handle.
class OpRef {
 public:
  OpRef() = default;
  explicit OpRef(Op& op);
  OpRef(const OpRef& other);
  OpRef(OpRef&& other) noexcept : op_(std::exchange(other.op_, nullptr)) {}
  OpRef& operator=(OpRef other) noexcept {
    std::swap(op_, other.op_);
    return *this;
  }
  ~OpRef();

  explicit operator bool() const { return op_ != nullptr; }
  Op& operator*() const { return *op_; }
  Op* operator->() const { return op_; }
  Op* get() const { return op_; }
  friend bool operator==(const OpRef&, const OpRef&) = default;

  /// Lets go of an op that nothing need follow any more.
  void drop_if_succeeded();

 private:
  Op* op_ = nullptr;
};

/// A node of the graph: a task, a transfer, or other work of the scheduler's own. One block of
/// memory holds it, its uses, its name and its body: four cache lines for a `call` with two slices.
///
/// The thread that creates an op links it to what it follows, and arms it. Once all those have let
/// it go, it gets its data, for which it may follow transfers, and is handed to its device. An op
/// lets another go when it ends, or as soon as it is enqueued if the other's queue can wait for it.
///
/// Lock order: hazards of storages (by address); memory space; residence of one storage; queue; op.
/// No thread holds the locks of two ops.
class Op final : public Job, public Work {
 public:
  /// Creates an op whose body is a `BodyType`, which has `Body` as its first base, followed in
  /// memory by `tail` bytes of its own. It must be armed, and then keeps itself alive until it
  /// ends.
  template <class BodyType, class... Arguments>
  static Op& create(const OpSpec& spec, std::size_t tail, Arguments&&... arguments);

  // Building. Only the thread that owns the op, between its creation or `hold` and `commit`.

  void add_dependency(Op& earlier, EdgeKind kind);
  /// For a transfer: it needs `producer`, which writes its bytes or is a transfer of them too.
  void add_producer(Op& producer);
  /// Waits on the device for all that `other` does so far, if their queues can share waits.
  void copy_waits(Op& other);
  /// Through a signal that `is_users`, the user learns of the op's end: see `Publisher`.
  void add_signal(TimePoint point, bool is_users = false);
  /// Calls `callback` when its signals are raised or failed, which a cancellation does at once.
  void when_done(TimelineSignal::Callback callback);
  /// Counts a gate among what holds it back, until `release_hold`.
  void add_time_point_wait(std::shared_ptr<TimePointWait> wait);
  void set_estimate(const Estimate& estimate) {
    finish_ = estimate.finish;
    seconds_ = estimate.seconds;
  }
  void set_number(std::uint64_t number) { details().number = number; }
  /// Makes it the marker of `composite`; or, if it is a task, the handle.
  void set_composite(std::shared_ptr<CompositeOp> composite);
  /// Counts it among its scheduler's pending tasks, until it ends.
  void count_as_pending() { is_counted_as_pending_ = true; }
  /// About how much memory it takes.
  std::size_t bytes() const {
    return cache_lines_ * kCacheLine + (route_ >= Route::kCompute ? sizeof(Details) : 0);
  }
  /// In place of `commit`: it stands for user code that runs already, and ends at `release_end`.
  void adopt_running_code();
  /// Ends the building. The caller must be within a `Trampoline`.
  void commit();

  // Getting data. For its memory space, once the op has asked it.

  SmallVector<Use, 8> uses() const;
  /// Where its device keeps each use; null for an empty one.
  SmallVector<std::shared_ptr<Instance>, 4>& instances() { return details().instances; }
  /// Whether it would start after the end of `other` even with no link to it. It may miss that.
  bool is_ordered_after(const Op& other) const;
  /// Starts building again, so that it can follow transfers.
  void reopen();

  // Thread-safe.

  enum class Until : std::uint8_t { kEnd, kEndOrCancellation };
  /// Destroys `object` before anyone can see the op end. At a cancellation the op's lock is held
  /// then.
  void keep(std::shared_ptr<void> object, Until until = Until::kEnd);

  /// Each makes it fail, unless it has a failure already. What user code throws is its own affair,
  /// even an `Error` from a wait of its own, so that gives `kTaskFailed`.
  void fail(const std::exception_ptr& error) { fail(code_of(error), error); }
  void fail(ErrorCode code, const std::exception_ptr& error);

  /// Makes an op that has started end as a cancelled one.
  void fail_as_stopped();
  bool is_poisoned() const { return is_poisoned_.load(); }
  FailureRef failure();
  void inherit(const FailureRef& failure) {
    if (!ignores_failures_) take_failure(failure);
  }
  /// These two are for a caller who knows that something holds it back: one more thing, until
  /// `release_hold`, and one more link.
  void add_hold() { pending_count_.fetch_add(1, std::memory_order_relaxed); }
  void add_late_dependency(Op& earlier, EdgeKind kind);
  /// Removes one thing that holds it back, and starts it if that was the last.
  void release_hold();

  /// From its body: it ends only after as many calls of `release_end`, which may be on any thread.
  void defer_end();
  /// What `status` says from then on.
  void set_waits_for(std::string what);
  /// See `Completion::waits_for_peer`.
  void set_waits_for_peer();
  bool waits_for_peer() const;
  void release_end();
  /// Sets what `cancel` does once it has started, which returns whether it skipped anything.
  void on_cancel(std::function<bool()> action);

  /// Nothing need follow it any more.
  bool has_succeeded() const { return state_.load(std::memory_order_acquire) == State::kSucceeded; }
  bool has_failed() const { return state_.load(std::memory_order_acquire) == State::kFailed; }
  bool is_retired() const { return state_.load(std::memory_order_acquire) >= State::kSucceeded; }

  /// Its waiters need not wait any more.
  bool is_done() const { return state_.load() >= State::kCancelled; }

  /// The members of `Task`. The first and the third also wait for the `Publisher`.
  bool wait(Deadline deadline);
  /// As `wait`, whether it failed or not.
  bool await(Deadline deadline);
  bool is_seen_done();
  bool cancel(std::string_view reason);
  /// Treats it as one that needs a task that was cancelled with `failure`. The caller must be
  /// within a `Trampoline`.
  void skip(const FailureRef& failure);
  /// Whether `cancel` was called after it had started.
  bool is_asked_to_stop() const { return asked_to_stop_.load(std::memory_order_relaxed); }
  /// The same, for the user's code. Code that hears of the request may leave its work half done, so
  /// the op then ends as cancelled.
  bool acknowledge_stop();
  /// Its scheduler, unless it has ended; then that may be gone.
  std::shared_ptr<Scheduler> scheduler_if_pending();

  Scheduler& scheduler() const { return scheduler_; }
  Device* device() const { return device_; }
  Route route() const { return route_; }
  bool is_task() const { return is_task_; }
  bool ignores_failures() const { return ignores_failures_; }
  trace::Id trace_id() const { return trace_id_; }
  Estimate estimate() const { return {finish_, seconds_}; }
  std::optional<std::uint64_t> number() { return details().number; }
  CompositeOp* composite() const {
    return is_composite_ ? details_.load(std::memory_order_relaxed)->composite.get() : nullptr;
  }
  Op& acting_op(bool exactly) { return body().acting_op(*this, exactly); }

  /// What messages call it.
  std::string label() const;
  /// What it is doing, if nothing holds it back.
  std::string status();
  std::vector<OpRef> successors();
  std::vector<TimePoint> signals();

  /// The op whose body the calling thread runs as a worker, or null.
  static Op* current();
  /// Makes an op the current one, for a thread that helps with its body.
  class Running {
   public:
    explicit Running(Op& op);
    ~Running();
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;

   private:
    Op* outer_;
  };

  // Ownership. The high half of the count is the `Task` handles, which want an exact end.
  static constexpr std::uint64_t kReference = 1;
  static constexpr std::uint64_t kHandle = (std::uint64_t{1} << 32) + kReference;
  /// Before the op is submitted, when no other thread knows of it.
  void add_first_handle() { shares_.store(kReference + kHandle, std::memory_order_relaxed); }
  void retain(std::uint64_t share) { shares_.fetch_add(share, std::memory_order_relaxed); }
  void release(std::uint64_t share) {
    if (shares_.fetch_sub(share, std::memory_order_acq_rel) == share) destroy();
  }

 private:
  friend class HazardRef;

  /// What others see. It changes under `lock_`, and only forwards.
  enum class State : std::uint8_t {
    kPending,
    kStarted,
    kEnqueued,
    kEnding,     // It is raising its timelines, so whoever saw those must find it done.
    kCancelled,  // Done for its handles. It keeps its place in the order until it is let go.
    kSucceeded,
    kFailed,
  };

  /// What `run` does next. Only the thread that has the op as a job touches it.
  enum class Step : std::uint8_t { kGetData, kDispatch, kExecute };

  /// A follower and its link, in one word.
  class Successor {
   public:
    Successor(Op& op, EdgeKind kind)
        : word_(reinterpret_cast<std::uintptr_t>(&op) | static_cast<std::uintptr_t>(kind)) {}
    Op& op() const { return *reinterpret_cast<Op*>(word_ & ~std::uintptr_t{3}); }
    EdgeKind kind() const { return static_cast<EdgeKind>(word_ & 3); }

   private:
    std::uintptr_t word_;
  };

  using Successors = SmallVector<Successor, 4, OpAllocator<Successor>>;

  /// What a plain task on the CPU has no use for.
  struct Details {
    static void* operator new(std::size_t bytes) { return allocate_op_memory(bytes); }
    static void operator delete(void* block) { free_op_memory(block, sizeof(Details)); }

    SmallVector<QueuePoint, 2> waits;  // The last of each queue that it follows.
    std::uint64_t depth = 0;  // As in `QueueSelector`: the greatest of those, and at last its own.
    DeviceQueue* queue = nullptr;
    SmallVector<std::shared_ptr<Instance>, 4> instances;
    std::vector<TimePoint> signals;
    std::vector<std::shared_ptr<TimePointWait>> time_point_waits;
    std::shared_ptr<CompositeOp> composite;
    std::vector<std::pair<std::shared_ptr<void>, Until>> kept;
    bool has_users_signal = false;
    std::atomic<std::uint32_t> deferrals{0};  // With one for the body itself, until that returns.
    std::unique_ptr<std::string> waits_for;
    std::unique_ptr<const std::function<bool()>> on_cancel;  // It never changes once it is set.
    std::atomic<bool> waits_for_peer{false};
    std::atomic<bool> has_acknowledged_stop{false};
    std::unique_ptr<Tracer::Timing> timing;
    std::optional<std::uint64_t> number;  // From a `Sequence`.
    FailureRef failure;
    bool failure_is_own = false;
    OpRef writer;               // Of a transfer's bytes, if that may fail.
    std::exception_ptr report;  // What its waiters get, once it is done.
  };

  /// Stands for the links that are still being made, so that none of them can start the op early.
  static constexpr std::uint32_t kBuilding = std::uint32_t{1} << 31;

  // Creation and the graph, in op.cc.
  static Op* allocate(const OpSpec& spec, std::size_t body_size);
  static std::size_t bytes_before_body(std::size_t uses, bool has_tiles, std::size_t name_size) {
    return PackedUses::bytes(uses, has_tiles) + round_up(name_size, alignof(Op));
  }
  Op(const OpSpec& spec, bool has_tiles);
  ~Op();
  void destroy() noexcept;
  Details& details();
  /// What follows it in its block: its uses, its name and its body.
  std::byte* tail() const {
    return reinterpret_cast<std::byte*>(const_cast<Op*>(this)) + sizeof(Op);
  }
  PackedUses packed_uses() const { return {tail(), has_tiles_}; }
  char* name_memory() const {
    return reinterpret_cast<char*>(tail() + PackedUses::bytes(use_count_, has_tiles_));
  }
  void* body_memory() const {
    return tail() + bytes_before_body(use_count_, has_tiles_, name_size_);
  }
  Body& body() { return *std::launder(static_cast<Body*>(body_memory())); }
  bool add_edge_from(Op& earlier, EdgeKind kind);
  bool add_edge_slowly(Op& earlier, EdgeKind kind);
  bool add_successor(Op& op, EdgeKind kind);
  bool can_wait_on_device_for(const Op& earlier) const;
  void add_wait(QueuePoint point, std::uint64_t depth);
  [[nodiscard]] bool decrement_pending(std::uint32_t count);
  void inherit_from(Op& earlier);
  void take_failure(const FailureRef& failure);
  void want_end();
  void end_time_point_waits();

  // Running and ending, in op_run.cc.
  void run() noexcept override;
  bool has_device_memory() const;
  DriverStallGuard* stall_guard() const;
  bool lacks_host_memory() const;
  bool is_all_on_host() const;
  void dispatch();
  [[nodiscard]] bool prepare_for(DeviceQueue& queue);
  bool start();
  [[nodiscard]] bool execute();
  void execute_checked();
  SmallVector<Binding, 8> bindings() const;
  void encode(Encoder& encoder) noexcept override;
  void encode_body(Encoder& encoder);
  trace::Outcome outcome(bool has_started) const;
  void on_enqueued(QueuePoint point) noexcept override;
  bool is_watched() const noexcept override;
  void on_end(const std::exception_ptr& fault) noexcept override;
  void end();
  void mark_outputs_failed(const FailureRef& failure) const;
  void await_predecessors_ends();
  void report();

  // Handles, in op_handle.cc.
  bool poll();
  bool wait_until_done(Deadline deadline);
  void skip_if_poisoned();
  bool skip_now(std::string_view outcome);

  // These four fill the padding of `Work`.
  SpinLock lock_;
  std::atomic<State> state_{State::kPending};
  bool has_sleepers_ = false;  // On `done_`. It changes under `lock_`.
  EventCount done_;

  // A link reads no further than this cache line.
  std::atomic<std::uint64_t> shares_{kReference};
  Successors successors_;
  std::atomic<std::uint32_t> pending_count_{kBuilding};
  std::uint32_t hazard_refs_ = 0;  // See `HazardRef`.
  const trace::Id trace_id_;
  const Route route_ : 3;
  const bool is_task_ : 1;
  const bool ignores_failures_ : 1;
  const bool asks_admission_ : 1;
  const bool has_tiles_ : 1;
  bool is_composite_ : 1 = false;
  std::atomic<bool> awaited_{false};      // Something on the host waits for its end.
  std::atomic<bool> is_poisoned_{false};  // It has a failure.
  std::atomic<bool> asked_to_stop_{false};

  std::atomic<Details*> details_{nullptr};  // Owned. Its fields change under `lock_`.
  Scheduler& scheduler_;
  Device* const device_;
  const std::source_location location_;
  double finish_ = 0;
  float seconds_ = 0;
  std::uint32_t new_edges_ = 0;  // Made while building.
  const std::uint32_t use_count_;
  const std::uint16_t name_size_;
  std::uint8_t cache_lines_ = 0;  // Of its block, up to 255.
  // Only the thread that builds or runs it changes these.
  Step step_ : 2 = Step::kGetData;
  bool is_counted_as_pending_ : 1 = false;
  bool is_deferred_ : 1 = false;
  bool is_counted_as_active_ : 1 = false;
};

inline OpRef::OpRef(Op& op) : op_(&op) { op.retain(Op::kReference); }

inline OpRef::OpRef(const OpRef& other) : op_(other.op_) {
  if (op_ != nullptr) op_->retain(Op::kReference);
}

inline OpRef::~OpRef() {
  if (op_ != nullptr) op_->release(Op::kReference);
}

inline void OpRef::drop_if_succeeded() {
  if (op_ != nullptr && op_->has_succeeded()) *this = {};
}

/// Waits until wrapped memory shows what the tasks of `scheduler` that have ended wrote, and throws
/// if that fails. In a `native` function or a signal's callback it only starts the transfers.
void wait_for_publication(const Scheduler* scheduler);

/// Throws if the calling thread is in a `native` function or a signal's callback. Work that is
/// ready may be waiting for that to return.
void refuse_wait_in_callback();

template <class BodyType, class... Arguments>
Op& Op::create(const OpSpec& spec, std::size_t tail, Arguments&&... arguments) {
  static_assert(alignof(BodyType) <= alignof(Op));
  Op* op = allocate(spec, sizeof(BodyType) + tail);
  try {
    new (op->body_memory()) BodyType(std::forward<Arguments>(arguments)...);
  } catch (...) {
    op->destroy();
    throw;
  }
  return *op;
}

}  // namespace tideline::scheduler
