// How a run starts and ends.

#include "scheduler/replay/run.h"

#include <algorithm>
#include <utility>

#include "base/label.h"
#include "base/threading/later.h"
#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {

using planning::PieceId;

/// Calls a member of the run when its op is let go, whether that is skipped or not.
class Run::Notice final : public Body {
 public:
  using Action = void (*)(const std::shared_ptr<Run>&);

  Notice(std::shared_ptr<Run> run, Action action) : run_(std::move(run)), action_(action) {}
  ~Notice() override { action_(run_); }

 private:
  std::shared_ptr<Run> run_;
  Action action_;
};

Run::Run(const RunSpec& spec)
    : scheduler_(spec.plan->scheduler()),
      priority_(spec.priority),
      loop_(spec.loop),
      budget_(spec.budget),
      measurements_(spec.measurements),
      round_(spec.numbers ? spec.numbers->begin_round() : 0),
      plan_(spec.plan),
      in_flight_slot_(&spec.in_flight),
      table_(spec.table),
      numbers_(spec.numbers) {}

Run::Ops Run::submit(const RunSpec& spec) {
  const auto run = std::make_shared<Run>(spec);
  const std::lock_guard lock(run->mutex_);
  const bool follows_previous =
      spec.previous &&
      (spec.loop != nullptr ? !spec.previous->has_succeeded() : !spec.previous->is_retired());
  run->create_ops(spec, follows_previous);

  SmallVector<Use, 8> boundary;
  if (spec.loop == nullptr) {
    for (const auto& [access, memory] : spec.plan->layout().boundary)
      boundary.push_back(spec.table->use_of(access));
  }
  {
    const HazardLock hazards(boundary);
    if (spec.loop == nullptr) run->enter_hazards();
    run->link_pieces(spec, follows_previous);
    run->handle_->commit();
    run->marker_->commit();
  }
  if (run->pieces_.empty()) run->let_handle_go();
  if (spec.measurements || spec.numbers || run->scheduler_.runs_tasks_singly()) run->take_apart();
  if (!run->start_) {
    // By then all its pieces may have gone to their devices. Waking the watchdog first would delay
    // them.
    later([run] {
      const std::lock_guard lock(run->mutex_);
      if (run->plan_ && run->unsettled_ != 0) run->scheduler_.watchdog().watch(run);
    });
  }
  return {run->handle_, run->marker_};
}

void Run::create_ops(const RunSpec& spec, bool follows_previous) {
  const std::shared_ptr<Run> self = shared_from_this();
  handle_ = OpRef(Op::create<Body>(
      {.context = scheduler_, .is_task = true, .name = spec.name, .location = spec.location}, 0));
  handle_->set_composite(self);
  handle_->add_hold();
  if (spec.loop == nullptr) {
    constexpr std::size_t kBytesPerOp = 1024;  // With its uses and its share of the run.
    handle_->count_as_pending((2 + plan_->layout().pieces.size()) * kBytesPerOp +
                              spec.edges.bytes());
  }
  scheduler_.add_edges(*handle_, {.signals = spec.edges.signals});

  marker_ = OpRef(Op::create<Notice>(
      {.context = scheduler_, .name = "the end of a run", .location = spec.location}, 0, self,
      [](const std::shared_ptr<Run>& run) { run->finish(); }));
  marker_->set_composite(self);
  marker_->add_dependency(*handle_, EdgeKind::kOrderOnly);

  if (follows_previous || !spec.edges.after.empty() || !spec.edges.time_points.empty()) {
    // A message about a gate names the op that it holds back.
    const std::string name = spec.edges.time_points.empty()
                                 ? "a run's start"
                                 : "the start of " + task_label(spec.name, {});
    start_ = OpRef(
        Op::create<Notice>({.context = scheduler_, .name = name, .location = spec.location}, 0,
                           self, [](const std::shared_ptr<Run>& run) { run->take_turn(); }));
    awaits_turn_ = follows_previous;
    if (plan_->ignores_failures())
      time_points_.assign(spec.edges.time_points.begin(), spec.edges.time_points.end());
    scheduler_.add_edges(*start_, {spec.edges.after, spec.edges.time_points});
    if (follows_previous)
      start_->add_dependency(*spec.previous,
                             spec.loop != nullptr ? EdgeKind::kData : EdgeKind::kOrderOnly);
    handle_->add_dependency(*start_, EdgeKind::kStatusOnly);
    marker_->add_dependency(*start_, EdgeKind::kOrderOnly);
  }
  if (!spec.edges.after.empty()) {
    // A cancelled task may keep its place for long, and the run's waiters need not wait for that.
    Op& lookout = Op::create<Notice>(
        {.context = scheduler_, .name = "the start of a run", .location = spec.location}, 0, self,
        [](const std::shared_ptr<Run>& run) {
          const std::lock_guard lock(run->mutex_);
          if (run->start_ && run->start_->failure()) run->take_apart();
        });
    lookout.add_dependency(*start_, EdgeKind::kStatusOnly);
    lookout.commit();
  }

  unsettled_ = plan_->layout().pieces.size();
  pieces_.reserve(unsettled_);
  while (pieces_.size() < unsettled_)
    pieces_.push_back({OpRef(create_piece_op(static_cast<PieceId>(pieces_.size())))});
}

void Run::enter_hazards() {
  for (const auto& [access, memory] : plan_->layout().boundary) {
    const Use use = table_->use_of(access);
    use.buffer->hazards().add(
        *marker_, use, memory, /*is_home=*/false,
        [&, slot = access.slot](const HazardCell<HazardRef>& cell, Region part) {
          HazardCell<HazardRef> before;
          cell.for_each_conflict(use.mode, [&](const HazardRef& op, bool) {
            if (op->has_succeeded() || op.get() == marker_.get()) return;
            marker_->add_dependency(*op, EdgeKind::kOrderOnly);
            HazardRef kept(*op, /*at_home=*/false);
            &op == &cell.writer ? void(before.writer = std::move(kept))
                                : before.readers.push_back(std::move(kept));
          });
          part.offset -= table_->targets()[slot].shift;
          if (before.writer || !before.readers.empty())
            inherited_.push_back({slot, part, std::move(before)});
        });
  }
}

void Run::link_pieces(const RunSpec& spec, bool follows_previous) {
  // The start waits on the host. With no gate to wait for, a piece goes right behind what the start
  // follows, on the device; and then it needs no links for the bytes that it has from the run
  // before.
  const bool skips_start =
      spec.edges.time_points.empty() && (!follows_previous || spec.previous->composite());
  CompositeOp* const previous =
      skips_start && follows_previous ? spec.previous->composite() : nullptr;
  const planning::CsrLists& waits = plan_->layout().piece_waits;
  for (PieceId id = 0; id < pieces_.size(); ++id) {
    Op& op = *pieces_[id].op;
    for (const PieceId earlier : waits[id])
      op.add_dependency(*pieces_[earlier].op, EdgeKind::kData);
    if (!start_ || !waits[id].empty()) continue;
    if (!skips_start) {
      op.add_dependency(*start_, EdgeKind::kData);
      continue;
    }
    if (previous != nullptr) previous->order_after_all(op);
    for (Op* earlier : spec.edges.after) op.add_dependency(*earlier, EdgeKind::kData);
  }
  for (const auto& [slot, region, cell] : inherited_) {
    if (previous == nullptr || cell.writer.get() != spec.previous.get() || !cell.readers.empty())
      link_pieces_to(cell, slot, region);
  }
  if (start_) start_->commit();
  for (const PieceRun& piece : pieces_) piece.op->commit();
}

/// Makes the pieces that touch `region` follow the earlier ops that `cell` has for it.
void Run::link_pieces_to(const HazardCell<HazardRef>& cell, planning::SlotId slot,
                         const Region& region) {
  plan_->for_each_access_near(slot, region, [&](const Plan::PieceAccess& entry) {
    if (!may_overlap(entry.access->region, region)) return;
    const Use use = table_->use_of(slot, region, entry.access->mode);
    cell.for_each_conflict(use.mode, [&](const HazardRef& earlier, bool needs) {
      follow(*pieces_[entry.piece].op, *earlier, use, needs);
    });
  });
}

bool Run::admit(PieceId piece, Op& op) {
  const std::lock_guard lock(mutex_);
  if (is_apart_) return false;
  MemorySpace* memory = scheduler_.memory_space(*op.device());
  if (op.failure() || needs_unreadable_data(op) || delays_publication(op) ||
      (memory != nullptr && !memory->fits_beside_pins(op.uses()))) {
    take_apart();
    return false;
  }
  handle_->add_late_dependency(op, EdgeKind::kData);
  const planning::Piece& planned = plan_->layout().pieces[piece];
  if (memory != nullptr || planned.size() == 1) {
    make_final(piece);
  } else {
    pieces_[piece].state = PieceState::kRunning;
    pieces_[piece].lanes =
        std::make_shared<Lanes>(plan_->layout(), planned, in_flight_slot_->pieces[piece].timelines);
  }
  return true;
}

/// Whether a piece needs a lost device, or bytes that a failure has left unreadable. Such a piece
/// would fail as a whole, and spoil what only its other tasks touch.
bool Run::needs_unreadable_data(const Op& op) const {
  if (!scheduler_.buffers().has_failed_bytes() &&
      std::ranges::none_of(scheduler_.devices(), &Device::is_lost))
    return false;
  return op.device()->is_lost() || std::ranges::any_of(op.uses(), [](const Use& use) {
           return use.moves_data() && is_reading(use.mode) &&
                  use.buffer->directory().may_be_unreadable(use.region);
         });
}

/// Whether a piece on the host uses wrapped memory of a device. Its tasks' followers may end before
/// the piece does, while their inputs still count as in use.
bool Run::delays_publication(const Op& op) const {
  return scheduler_.buffers().publisher().has_buffers() && !op.device()->has_own_memory() &&
         !op.is_task() && std::ranges::any_of(op.uses(), [](const Use& use) {
           const CoherenceDirectory& directory = use.buffer->directory();
           return directory.external_uses() != nullptr && directory.home_device() != nullptr;
         });
}

void Run::make_final(PieceId piece) {
  pieces_[piece].state = PieceState::kFinal;
  resolve_all(pieces_[piece].waiters);
  if (--unsettled_ != 0) return;
  resolve_all(waiting_for_all_);
  let_handle_go();
}

void Run::let_handle_go() {
  if (std::exchange(holds_handle_, false)) handle_->release_hold();
}

void Run::take_turn() {
  scheduler_.watchdog().watch(weak_from_this());
  const std::lock_guard lock(mutex_);
  awaits_turn_ = false;
  resolve_all(waiting_for_turn_);
}

void Run::finish() {
  // What these keep may have destructors of the user's, so they go after the lock.
  std::shared_ptr<Plan> plan;
  std::shared_ptr<const BindingTable> table;
  std::shared_ptr<const Numbers> numbers;
  std::vector<TimePoint> time_points;
  std::vector<std::shared_ptr<Body>> closure_copies;
  const std::lock_guard lock(mutex_);
  FailureRef failure = handle_->failure();
  if (failure) {
    take_apart();
    for (const std::shared_ptr<BufferState>& scratch : in_flight_slot_->scratch)
      scratch->directory().discard();
  }
  if (FailureRef spoilt = settle_scope()) failure = std::move(spoilt);
  if (failure) marker_->inherit(failure);

  plan = std::move(plan_);
  table = std::move(table_);
  numbers = std::move(numbers_);
  time_points = std::move(time_points_);
  closure_copies = std::move(closure_copies_);
  in_flight_slot_ = nullptr;
  start_ = handle_ = {};
  failure_ = std::move(failure);
  marker_ = {};
  pieces_ = {};
  inherited_ = {};
  slots_ = {};
  node_ops_ = {};
}

bool Run::cancel() {
  std::vector<OpRef> ops;
  {
    const std::lock_guard lock(mutex_);
    if (!plan_) return false;
    take_apart();
    ops = node_ops_;
    // Once every piece has gone past the start, that holds nothing back.
    if (start_ && (unsettled_ != 0 || pieces_.empty())) ops.push_back(start_);
  }
  bool has_skipped = false;
  for (const OpRef& op : ops) has_skipped |= op && op->cancel(" with its run");
  return has_skipped;
}

}  // namespace tideline::scheduler
