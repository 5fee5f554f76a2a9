#include "scheduler/replay/run.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/label.h"
#include "base/logging.h"
#include "base/threading/later.h"
#include "scheduler/dependencies/place.h"
#include "scheduler/execution/family.h"
#include "scheduler/ops/callback_op.h"
#include "scheduler/ops/cancellation.h"
#include "scheduler/ops/withdrawal.h"
#include "scheduler/replay/piece_bodies.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::NodeId;
using planning::PieceId;
using Phase = PieceState::Phase;

namespace {

const char* to_string(Run::Cause cause) {
  constexpr const char* kTexts[] = {"each task must be an op of its own",
                                    "something has failed",
                                    "something was cancelled",
                                    "a task defers its end, or waits for long",
                                    "a piece cannot get its data as a whole",
                                    "a task that is ready is held up"};
  return kTexts[static_cast<int>(cause)];
}

}  // namespace

// Submission.

Run::Live::Live(const RunSpec& spec)
    : RunState(spec.plan, spec.table),
      numbers(spec.numbers),
      round(numbers ? numbers->begin_round() : 0) {}

Run::Run(const RunSpec& spec)
    : scheduler_(spec.plan->scheduler()),
      plan_id_(spec.plan.get()),
      priority_(spec.priority),
      round_of_(spec.round_of),
      measurements_(spec.measurements),
      pieces_to_enqueue_(spec.plan->layout().pieces.size()),
      live_(std::make_unique<Live>(spec)) {}

Run::Ops Run::submit(const RunSpec& spec) {
  Family* const family =
      spec.round_of == nullptr
          ? Family::of(spec.plan->scheduler(), {}, spec.edges.after, spec.edges.time_points)
          : nullptr;
  const auto run = share_in_op_memory<Run>(spec);
  const std::lock_guard lock(run->mutex_);
  Live& live = *run->live_;
  run->create_ops(spec);
  if (spec.round_of != nullptr) {
    live.summary->set_place(spec.round_of->loop.place());
    run->lease_ = spec.round_of->lease;
    run->link_pieces(spec.edges, nullptr);
  } else {
    const SmallVector<Use, 8> uses = live.boundary.uses();
    const HazardLock hazards(uses);
    if (family != nullptr) {
      family->note_other(*live.handle, uses, spec.edges.after);
      family->note_other(*live.summary, uses, spec.edges.after);
    }
    live.boundary.enter_hazards(*live.summary, uses);
    take_last_place(*live.summary);
    live.handle->set_place(live.summary->place());
    Run* const predecessor = run->find_predecessor();
    run->lease_ = spec.plan->in_flight_slots().lease(
        spec.priority, predecessor != nullptr ? predecessor->lease_ : nullptr,
        /*follows_all=*/spec.numbers != nullptr);
    run->lease_->set_owner(live.handle, run);
    run->link_pieces(spec.edges, spec.plan->max_in_flight() == 1 ? predecessor : nullptr);
  }
  if (spec.measurements || run->scheduler_.runs_tasks_singly())
    run->fall_back_locked(Cause::kRequested);
  return {live.handle, live.summary};
}

void Run::create_ops(const RunSpec& spec) {
  Live& live = *live_;
  const std::shared_ptr<Run> self = shared_from_this();
  live.handle = OpRef(Op::create<Body>(
      {.context = scheduler_, .is_task = true, .name = spec.name, .location = spec.location}, 0));
  live.handle->set_composite(self);
  if (live.open_pieces != 0)
    live.handle->add_hold();  // Released once it depends on every piece or task.
  if (spec.round_of == nullptr) {
    constexpr std::size_t kBytesPerOp = 1024;  // With the op's uses and its share of the run.
    live.handle->count_as_pending((2 + live.open_pieces) * kBytesPerOp + spec.edges.bytes());
  }
  scheduler_.add_edges(*live.handle, {.signals = spec.edges.signals});

  live.summary = OpRef(create_callback_op(
      {.context = scheduler_, .name = "the end of a run", .location = spec.location},
      [self] { self->finish(); }));
  live.summary->set_composite(self);
  live.summary->add_dependency(*live.handle, EdgeKind::kOrderOnly);

  const bool follows = !spec.edges.after.empty() && spec.round_of == nullptr;
  // Waking the watchdog would delay the pieces, so this comes last. By then they may all be
  // enqueued.
  const auto watch = [self] { later([self] { self->watch_if_open(); }, INT_MIN); };
  if (spec.edges.after.empty() && spec.edges.time_points.empty()) {
    watch();
  } else {
    // A message about a time point names the op that waits for it.
    const std::string name = spec.edges.time_points.empty()
                                 ? "a run's start"
                                 : "the start of " + task_label(spec.name, {});
    live.start = OpRef(create_callback_op(
        {.context = scheduler_, .name = name, .location = spec.location, .follows = follows},
        watch));
    scheduler_.add_edges(*live.start, {spec.edges.after, spec.edges.time_points});
    if (live.plan->ignores_failures())
      live.time_points.assign(spec.edges.time_points.begin(), spec.edges.time_points.end());
    live.handle->add_dependency(*live.start, EdgeKind::kStatusOnly);
    live.summary->add_dependency(*live.start, EdgeKind::kOrderOnly);
  }

  for (PieceId id = 0; id < live.pieces.size(); ++id) {
    live.pieces[id].op = OpRef(create_piece_op(self, id, priority_, follows));
    if (const trace::Id traced = live.pieces[id].op->trace_id()) {
      scheduler_.tracer().on_member(traced, live.handle->trace_id(), Trace::Group::Kind::kRun);
      if (plan().is_replayed(id))
        scheduler_.tracer().on_contents(traced, plan().contents_of(id).tasks);
    }
    scheduler_.announce_uses(*live.pieces[id].op);
    live.summary->add_dependency(*live.pieces[id].op, EdgeKind::kOrderOnly);
  }
}

/// The latest unfinished run of the same plan that this run conflicts with, or null.
Run* Run::find_predecessor() const {
  Run* predecessor = nullptr;
  for (const RunBoundary::Inherited& entry : live_->boundary.inherited()) {
    entry.cell.for_each_conflict(AccessMode::kWrite, [&](const HazardRef& earlier, bool) {
      auto* const run = dynamic_cast<Run*>(earlier->composite());
      if (run == nullptr || run->plan_id_ != plan_id_ || earlier->is_retired()) return;
      if (predecessor == nullptr || run->lease_->number() > predecessor->lease_->number())
        predecessor = run;
    });
  }
  return predecessor;
}

/// Gives the pieces their dependencies, and commits all ops. If there is a `predecessor`, the two
/// runs cannot overlap anyway. The pieces then wait for all of it, which is cheaper than asking
/// about each buffer.
void Run::link_pieces(const Edges& edges, Run* predecessor) {
  Live& live = *live_;
  const planning::CsrLists& waits = live.plan->layout().piece_waits;
  for (PieceId id = 0; id < live.pieces.size(); ++id) {
    Op& op = *live.pieces[id].op;
    op.set_place(live.summary->place());
    for (const PieceId earlier : waits[id])
      op.add_dependency(*live.pieces[earlier].op, EdgeKind::kData);
    if (!waits[id].empty()) continue;
    if (predecessor != nullptr) predecessor->order_after_all(op);
    if (!edges.time_points.empty()) {
      op.add_dependency(*live.start, EdgeKind::kData);
      continue;
    }
    // The start op waits on the host. With edges of its own, the piece can wait on the device.
    for (Op* earlier : edges.after) {
      auto* const run = dynamic_cast<Run*>(earlier->composite());
      run != nullptr ? run->resolve_later(op, {}, OpRef(*earlier)) : op.follow(*earlier);
    }
  }
  for (const RunBoundary::Inherited& entry : live.boundary.inherited()) {
    const auto is_covered = [&](const HazardRef& op) {
      return predecessor != nullptr && op->composite() == predecessor;
    };
    if (entry.cell.readers.empty() && is_covered(entry.cell.writer)) continue;
    live.plan->for_each_access_near(
        entry.resource, entry.region, [&](const Plan::PieceAccess& access) {
          const Region& region = live.table->region_of(*access.operand);
          if (region.empty() || !may_overlap(region, entry.region)) return;
          const Use use = live.table->use_of(entry.resource, entry.region, access.operand->mode);
          entry.cell.for_each_conflict(use.mode, [&](const HazardRef& earlier, bool needs_result) {
            if (!is_covered(earlier))
              add_dependency_for(*live.pieces[access.piece].op, *earlier, use, needs_result);
          });
        });
  }
  if (live.start) live.start->commit();
  for (const PieceState& piece : live.pieces) piece.op->commit();
  live.handle->commit();
  live.summary->commit();
}

// The pieces' progress.

Admission Run::admit_piece(PieceId id, Op& op) {
  const std::lock_guard lock(mutex_);
  PieceState& piece = live_->pieces[id];
  const bool is_single = plan().is_single_task(id);
  if (live_->is_withdrawn) {
    if (is_single) make_final(id);
    return Admission::kRun;
  }
  const bool has_fetched = piece.advance(Phase::kAdmitted, Phase::kHeld);
  std::optional<Cause> cause = cause_of_failure(id, op, has_fetched);
  if (!cause && !live_->fallback) {
    if (!lease_->admit(op, /*follows_tail=*/plan().layout().piece_waits[id].empty()))
      return Admission::kWait;
    plan().bind_scratch(op, in_flight_slot());
    cause = reason_not_to_admit(id, op);
  }
  if (cause) fall_back_locked(*cause);
  if (live_->fallback) return Admission::kDrop;
  live_->monitor.on_piece_admitted();
  if (is_single) {
    // Until now a fallback could have given the number to another op.
    const NodeId node = plan().layout().order[plan().layout().pieces[id].begin];
    if (live_->numbers) live_->numbers->give(op, plan().compiled().recorded_id(node), live_->round);
    make_final(id);
    return Admission::kRun;
  }
  piece.phase = Phase::kAdmitted;
  return has_fetched ? Admission::kRun : Admission::kFetchFirst;
}

/// A piece that has failed so far has claimed nothing. If it found no room as a whole, its tasks
/// may find room one by one.
std::optional<Run::Cause> Run::cause_of_failure(PieceId id, Op& op, bool has_fetched) {
  const FailureRef failure = op.failure();
  if (!failure) return std::nullopt;
  live_->pieces[id].has_failed_fetch = has_fetched;
  if (!has_fetched || failure->error.code() != ErrorCode::kOutOfMemory) return Cause::kFailure;
  failure->seen.store(true);
  return Cause::kDataDoesNotFit;
}

std::optional<Run::Cause> Run::reason_not_to_admit(PieceId id, const Op& op) {
  if (op.device() == nullptr) return std::nullopt;  // The pieces of a block will ask themselves.
  const Device& device = *op.device();
  BufferContext& buffers = scheduler_.buffers();
  const auto any_use = [&](auto predicate) { return std::ranges::any_of(op.uses(), predicate); };
  // A piece with an unreadable input would fail as a whole, and spoil its other tasks' outputs.
  if (buffers.has_failed_bytes() || std::ranges::any_of(scheduler_.devices(), &Device::is_lost)) {
    const auto is_unreadable = [](const Use& use) {
      return use.moves_data() && is_reading(use.mode) &&
             use.buffer->directory().may_be_unreadable(use.region);
    };
    if (device.is_lost() || std::ranges::any_of(plan().devices_of_uses(id), &Device::is_lost) ||
        any_use(is_unreadable))
      return Cause::kFailure;
  }
  if (const planning::JointPiece* joint = plan().layout().pieces[id].joint.get()) {
    // The piece comes back whenever a device has made room, which other ops may take again.
    const bool has_hope = ++live_->pieces[id].admissions <= 2 * joint->shares.size() + 2;
    return has_hope ? std::nullopt : std::optional(Cause::kDataDoesNotFit);
  }
  if (MemorySpace* space = scheduler_.memory_space(device))
    return space->fits_beside_pins(op.uses()) ? std::nullopt
                                              : std::optional(Cause::kDataDoesNotFit);
  // A piece on the host would keep a device's wrapped memory in use until its own end, although the
  // user can see its tasks end earlier.
  const auto is_wrapped_on_device = [](const Use& use) {
    const CoherenceDirectory& directory = use.buffer->directory();
    return directory.external_uses() != nullptr && directory.home_device() != nullptr;
  };
  if (buffers.publisher().has_buffers() && !op.is_task() && any_use(is_wrapped_on_device))
    return Cause::kDataDoesNotFit;
  return std::nullopt;
}

std::shared_ptr<Lanes> Run::start_lanes(PieceId id, Lanes::Client& client) {
  const std::lock_guard lock(mutex_);
  PieceState& piece = live_->pieces[id];
  if (!piece.advance(Phase::kAdmitted, Phase::kRunning)) return nullptr;
  piece.lanes = share_in_op_memory<Lanes>(
      plan().layout(), plan().layout().pieces[id], in_flight_slot().pieces[id].timelines, client,
      *piece.op->device()->executor(), plan().priorities_of(id, priority_).first);
  live_->waiters.on_lanes_started(id);
  return piece.lanes;
}

void Run::on_task_done(PieceId id, std::uint32_t index) {
  const Trampoline scope;
  const std::lock_guard lock(mutex_);
  live_->waiters.on_task_done(id, index);
}

void Run::on_piece_enqueued_or_ended(PieceId id) {
  // A piece of one task has been final since its admission.
  const bool is_single = plan().is_single_task(id);
  if (is_single && --pieces_to_enqueue_ != 0) return;
  // The piece's op may end first, so this call holds the run open.
  live_->summary->add_hold();
  later([this, id, is_single, hold = QuiescenceCounter::Hold(scheduler_.quiescence())] {
    std::unique_lock lock(mutex_);
    PieceState& piece = live_->pieces[id];
    if (piece.phase == Phase::kRefused) fall_back_locked(Cause::kFailure);
    if (piece.phase != Phase::kWithdrawn) take_timeline_values(id);
    if (!live_->fallback && piece.phase != Phase::kFinal) make_final(id);
    const bool is_last = is_single || --pieces_to_enqueue_ == 0;
    if (is_last && !live_->fallback && round_of_ == nullptr)
      lease_->release(live_->pieces.last_ops());
    Op& summary = *live_->summary;
    lock.unlock();
    summary.release_hold();
  });
}

void Run::make_final(PieceId id) {
  Live& live = *live_;
  live.pieces[id].phase = Phase::kFinal;
  live.handle->add_late_dependency(*live.pieces[id].op, EdgeKind::kData);
  --live.open_pieces;
  live.waiters.review(id);
  if (live.open_pieces == 0) live.handle->release_hold();
}

/// A joint piece is in the queue of its first device. On each other device, an op that ends right
/// after the piece stands for it on the timeline.
void Run::take_timeline_values(PieceId id) {
  const planning::JointPiece* const joint = plan().layout().pieces[id].joint.get();
  if (joint == nullptr) return;
  for (const planning::JointPiece::Share& share : std::span(joint->shares).subspan(1)) {
    Device& device = plan().device(share.device);
    if (const trace::Id traced = live_->pieces[id].op->trace_id())
      scheduler_.tracer().on_share(traced, device, share.nodes);
    Op& op = Op::create<Body>(
        {.context = scheduler_, .device = &device, .name = "a share of a piece of a plan"}, 0);
    op.add_dependency(*live_->pieces[id].op, EdgeKind::kOrderOnly);
    device.core().timeline().take(op);
    op.commit();
  }
}

void Run::finish() {
  // It may hold the last reference to closures of the user's, so it is destroyed after the lock.
  std::unique_ptr<Live> live;
  const std::lock_guard lock(mutex_);
  live = std::move(live_);
  failure_ = live->handle->failure();
  if (failure_) live->summary->inherit(failure_);
  if (round_of_ == nullptr) lease_->release();
}

// Later ops.

void Run::order(Op& op, BufferState& buffer, const Region& region, AccessMode mode) {
  resolve_later(op, {&buffer, region, mode});
}

void Run::order_after_all(Op& op) { resolve_later(op, {}); }

void Run::resolve_later(Op& op, const Use& use, OpRef followed) {
  later([hold = QuiescenceCounter::Hold(scheduler_.quiescence()), self = shared_from_this(),
         op = OpRef(op), use, followed = std::move(followed)]() mutable {
    std::unique_lock lock(self->mutex_);
    if (self->live_) return self->live_->waiters.add(op, use, bool(followed));
    lock.unlock();
    if (followed && !followed->will_run()) Withdrawal::pass_on(*followed, *op);
    // The run has finished, so the op has only a failure to learn of.
    FailureRef failure = op->ignores_failures() ? nullptr : self->failure_;
    if (failure && use.buffer != nullptr)
      failure = is_reading(use.mode) ? use.buffer->directory().failure_in(use.region) : nullptr;
    if (failure)
      failure->is_cancellation() ? Cancellation::skip(*op, failure) : op->inherit(failure);
    op->release_hold();
  });
  op.add_hold();
}

// The fallback.

void Run::fall_back(Cause cause) {
  const std::lock_guard lock(mutex_);
  fall_back_locked(cause);
}

void Run::fall_back_locked(Cause cause) {
  Live& live = *live_;
  if (live.fallback || live.is_withdrawn) return;
  if (log_enabled(LogLevel::kDebug))
    log(LogLevel::kDebug, "{} goes on task by task: {}", live.handle->label(), to_string(cause));
  std::vector<bool> was_final;
  for (const PieceState& piece : live.pieces) was_final.push_back(piece.phase == Phase::kFinal);
  live.fallback = std::make_unique<TaskwiseFallback>(
      *live.plan, *live.table, live.boundary, live.pieces,
      TaskwiseFallback::Hooks{[&](NodeId node, std::span<Op* const> after) -> Op& {
                                return create_fallback_task(node, after);
                              },
                              [&](NodeId node) -> Op& { return create_proxy(node); }});
  live.waiters.on_fallback();
  if (live.open_pieces == 0) return;
  for (PieceId id = 0; id < live.pieces.size(); ++id) {
    if (!was_final[id] && live.pieces[id].phase != Phase::kWithdrawn)
      live.handle->add_late_dependency(*live.pieces[id].op, EdgeKind::kData);
  }
  live.handle->release_hold();
}

Op& Run::create_fallback_task(NodeId node, std::span<Op* const> after) {
  Live& live = *live_;
  const bool is_added = plan().is_added(node);
  // A task that ignores failures must find its scratch zeroed too.
  const bool ignores_failures =
      is_added ? plan().ignores_failures() : plan().graph().nodes[node].ignores_failures;
  Op& op = create_task_op(shared_from_this(), node, priority_, ignores_failures);
  op.set_place(live.summary->place());
  scheduler_.tracer().on_member(op.trace_id(), live.handle->trace_id(), Trace::Group::Kind::kRun);
  if (live.numbers) live.numbers->give(op, plan().compiled().recorded_id(node), live.round);
  // A task with a condition may end well although its inputs have failed. It finds such a failure
  // with its data, and learns of the failures along its explicit edges from a guard.
  const Block* const block = Block::of(plan().graph().nodes[node]);
  const bool has_guard = block != nullptr && !block->runs_if_set.empty() && !ignores_failures;
  Op& follower =
      has_guard ? Op::create<Body>(
                      {.context = scheduler_, .name = "the predecessors of " + block->label}, 0)
                : op;
  for (Op* earlier : after) follower.add_dependency(*earlier, EdgeKind::kData);
  if (live.start) follower.add_dependency(*live.start, EdgeKind::kData);
  if (has_guard) {
    op.set_guard({OpRef(follower), [](Op&) { return true; }, /*may_omit=*/true});
    follower.commit();
  }
  if (ignores_failures) scheduler_.add_edges(op, {.time_points = live.time_points});
  if (!is_added) live.handle->add_late_dependency(op, EdgeKind::kStatusOnly);
  live.summary->add_late_dependency(op, EdgeKind::kOrderOnly);
  return op;
}

Op& Run::create_proxy(NodeId node) {
  const SmallVector<Use, 8> uses = plan().uses_of_task(node, *table());
  OpSpec spec = plan().spec_of_task(node, priority_);
  spec.uses = uses;
  Op& op = Op::create<Body>(spec, 0);
  op.set_place(live_->summary->place());
  plan().bind_scratch(op, in_flight_slot());
  op.commit_as_running();
  live_->handle->add_late_dependency(op, EdgeKind::kData);
  return op;
}

Admission Run::admit_task(Op& op) {
  const std::lock_guard lock(mutex_);  // The run must not yield meanwhile.
  if (!lease_->admit(op, /*follows_tail=*/true)) return Admission::kWait;
  plan().bind_scratch(op, in_flight_slot());
  live_->fallback->note_admitted(op);
  return Admission::kRun;
}

Op* Run::proxy_of(NodeId node) {
  const std::lock_guard lock(mutex_);
  return live_->fallback ? live_->fallback->proxy_of(node) : nullptr;
}

void Run::keep_for_proxy(NodeId node, const std::shared_ptr<Body>& closure) {
  const std::lock_guard lock(mutex_);
  if (live_->fallback && live_->fallback->proxy_of(node) != nullptr) live_->fallback->keep(closure);
}

void Run::end_returned_proxies() {
  std::unique_lock lock(mutex_);
  if (!live_->fallback) return;
  const std::vector<OpRef> returned = live_->fallback->take_returned_proxies(live_->pieces);
  lock.unlock();
  for (const OpRef& proxy : returned) proxy->release_end();
}

// Cancellation.

bool Run::cancel() {
  std::vector<OpRef> ops;
  {
    const std::lock_guard lock(mutex_);
    if (!live_ || live_->is_withdrawn) return false;
    fall_back_locked(Cause::kCancellation);
    ops = live_->fallback->ops();
    // Cancelling the start op fails the run, so leave it alone if every piece is already final.
    if (live_->open_pieces != 0 || live_->pieces.empty()) ops.push_back(live_->start);
  }
  bool has_skipped = false;
  for (const OpRef& op : ops) has_skipped |= op && Cancellation::cancel(*op, " with its run");
  return has_skipped;
}

bool Run::withdraw(Op& handle) {
  const std::lock_guard lock(mutex_);
  if (!live_ || !live_->is_open() || live_->is_withdrawn || live_->numbers) return false;
  std::vector<Op*> parts;
  parts.reserve(live_->pieces.size() + 1);
  for (const PieceState& piece : live_->pieces) {
    if (piece.phase != Phase::kHeld) return false;
    parts.push_back(piece.op.get());
  }
  if (live_->start && live_->start->is_held()) parts.push_back(live_->start.get());
  if (!Withdrawal::withdraw(handle, parts)) return false;
  live_->is_withdrawn = true;
  lease_->abandon();
  return true;
}

/// A cancelled op may stay pending for long, but successors of the skipped tasks must be told now.
void Run::on_skipped(bool is_recorded_task) {
  later([this, is_recorded_task, hold = QuiescenceCounter::Hold(scheduler_.quiescence()),
         self = shared_from_this()] {
    const std::lock_guard lock(mutex_);
    if (!live_) return;
    fall_back_locked(Cause::kCancellation);
    const FailureRef failure = live_->handle->failure();
    if (!is_recorded_task || !failure) return;
    if (++skipped_ == 1) Cancellation::skip(*live_->summary, failure);
    if (skipped_ == plan().recorded().graph.size() && live_->start)
      Cancellation::skip(*live_->start, failure);
  });
}

// Hangs.

void Run::watch_if_open() {
  const std::lock_guard lock(mutex_);
  if (!live_ || !live_->is_open()) return;
  round_of_ != nullptr ? scheduler_.watchdog().watch(weak_from_this()) : lease_->watch();
}

bool Run::look(Deadline now) {
  const std::lock_guard lock(mutex_);
  if (!live_) return false;
  const RunMonitor::Report report =
      live_->monitor.look(now, *lease_, /*may_yield=*/round_of_ == nullptr);
  if (report.is_held_up) fall_back_locked(Cause::kHeldUp);
  return report.keeps_polling;
}

bool Run::relax(bool lifts_limits) {
  const std::lock_guard lock(mutex_);
  if (!live_) return false;
  const QuiescenceCounter::Hold hold(scheduler_.quiescence());
  const bool falls_back = live_->is_open() && !live_->is_withdrawn;
  if (falls_back) fall_back_locked(Cause::kHeldUp);
  return falls_back || (lifts_limits && (lease_->make_eligible() || lease_->exempt()));
}

Run::HiddenWaits Run::hidden_waits() {
  HiddenWaits hidden;
  const std::lock_guard lock(mutex_);
  if (!live_) return hidden;
  const Live& live = *live_;
  hidden.own_ops = {live.handle};
  for (const PieceState& piece : live.pieces) {
    hidden.own_ops.push_back(piece.op);
    if (!live.fallback && piece.phase != Phase::kFinal)
      hidden.waits.emplace_back(live.handle, piece.op);
  }
  if (live.fallback) std::ranges::copy(live.fallback->ops(), std::back_inserter(hidden.own_ops));
  live.waiters.add_waits(hidden.waits);
  if (round_of_ != nullptr) hidden.waits.emplace_back(round_of_->loop, live.handle);
  lease_->add_waits(hidden.waits);
  return hidden;
}

std::vector<std::string> Run::describe_tasks(std::size_t most) {
  const std::lock_guard lock(mutex_);
  return live_ ? live_->monitor.describe_tasks(most) : std::vector<std::string>();
}

}  // namespace tideline::scheduler
