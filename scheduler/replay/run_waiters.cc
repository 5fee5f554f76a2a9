// How ops from outside a run find the tasks in it that they must follow.

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/threading/later.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::NodeId;
using planning::PieceId;

void Run::order(Op& op, BufferState& buffer, const Region& region, AccessMode mode) {
  resolve_later(op, {&buffer, region, mode});
}

void Run::order_after_all(Op& op) { resolve_later(op, {}); }

/// Holds `op` back until then.
void Run::resolve_later(Op& op, const Use& use) {
  later([hold = QuiescenceCounter::Hold(scheduler_.quiescence()), run = shared_from_this(),
         waiter = Waiter{OpRef(op), use}]() mutable {
    const std::lock_guard lock(run->mutex_);
    run->resolve(std::move(waiter));
  });
  op.add_hold();
}

/// Something else must hold `op` back.
void Run::follow(Op& op, Op& earlier, const Use& use, bool needs) {
  if (earlier.has_succeeded()) return;
  if (CompositeOp* composite = earlier.composite())
    return composite->order(op, *use.buffer, use.region, use.mode);
  op.add_late_dependency(earlier, needs ? EdgeKind::kData : EdgeKind::kOrderOnly);
}

/// Calls `visit(node, kind)` for each of the plan's tasks that `use` must follow, as they were
/// planned.
template <class Visit>
void Run::for_each_conflict(const Use& use, Visit visit) {
  const std::vector<BindingTable::Target>& targets = table_->targets();
  if (slots_.empty()) {
    slots_.reserve(targets.size());
    for (const BindingTable::Target& target : targets)
      slots_.emplace_back(target.buffer, slots_.size());
    std::ranges::sort(slots_);
  }
  for (const auto& [buffer, slot] :
       std::ranges::equal_range(slots_, use.buffer, {}, &decltype(slots_)::value_type::first)) {
    const std::size_t shift = targets[slot].shift;
    Region in_slot = use.region;
    in_slot.offset -= shift;
    // The use may begin before the slot does, if that is bound to a later part of the storage.
    if (static_cast<std::ptrdiff_t>(in_slot.offset) < 0) {
      if (static_cast<std::ptrdiff_t>(end_of(in_slot)) <= 0) continue;
      in_slot = linear(0, end_of(in_slot));
    }
    plan_->for_each_exit_near(slot, in_slot, [&, id = slot](const planning::Exit& exit) {
      if (!may_overlap(table_->use_of(id, exit.region, use.mode).region, use.region)) return;
      if (exit.writer != kNone)
        visit(exit.writer, is_reading(use.mode) ? EdgeKind::kData : EdgeKind::kOrderOnly);
      if (use.mode == AccessMode::kRead) return;
      for (const NodeId reader : plan_->compiled().dependencies().exit_readers[exit.readers])
        visit(reader, EdgeKind::kOrderOnly);
    });
  }
}

/// Whether a task that was admitted cannot spoil `use`, since its windows lie elsewhere in this
/// run. One in a device's queue also stands for those ahead of it, which may still fail.
bool Run::misses(NodeId node, const Use& use) const {
  const planning::Layout& layout = plan_->layout();
  const PieceId id = layout.piece_of[node];
  if (plan_->recorded().windows.empty() || layout.pieces[id].size() != 1) return false;
  return pieces_[id].op->route() == Route::kWorker &&
         std::ranges::none_of(uses_of(node), [&](const Use& own) {
           return own.mode != AccessMode::kRead && own.buffer == use.buffer &&
                  may_overlap(own.region, use.region);
         });
}

/// Links the waiter and lets it go, or keeps it for later.
void Run::resolve(Waiter waiter) {
  Op& op = *waiter.op;
  const Use& use = waiter.use;
  if (use.buffer == nullptr) {
    if (!plan_) {
      if (failure_) op.inherit(failure_);
    } else if (is_apart_ || pieces_.empty()) {
      op.add_late_dependency(*marker_, EdgeKind::kData);
    } else if (unsettled_ != 0) {
      return waiting_for_all_.push_back(std::move(waiter));
    } else {
      for (PieceId id = 0; id < pieces_.size(); ++id) {
        if (plan_->layout().pieces[id].is_last)
          op.add_late_dependency(*pieces_[id].op, EdgeKind::kData);
      }
    }
  } else if (!plan_) {
    pass_on_failure(op, use);
  } else if (is_apart_) {
    resolve_in_scope(waiter.op, use);
  } else {
    const planning::Layout& layout = plan_->layout();
    PieceId last_open = kNone;
    bool is_exact = true;
    for_each_conflict(use, [&](NodeId node, EdgeKind) {
      const PieceId id = layout.piece_of[node];
      const PieceRun& piece = pieces_[id];
      if (piece.state == PieceState::kFinal) return void(is_exact &= !piece.op->failure());
      if (piece.lanes && piece.lanes->is_done(layout.position_of[node] - layout.pieces[id].begin)) {
        if (op.trace_id() != 0)
          scheduler_.tracer().on_dependency(piece.op->trace_id(), op.trace_id());
        return;
      }
      if (last_open == kNone || id > last_open) last_open = id;
    });
    if (!is_exact) {
      take_apart();
      return resolve(std::move(waiter));
    }
    if (last_open != kNone) return pieces_[last_open].waiters.push_back(std::move(waiter));
    for_each_conflict(use, [&](NodeId node, EdgeKind kind) {
      const PieceRun& piece = pieces_[layout.piece_of[node]];
      if (piece.state != PieceState::kFinal) return;
      op.add_late_dependency(
          *piece.op, kind == EdgeKind::kData && misses(node, use) ? EdgeKind::kOrderOnly : kind);
    });
  }
  op.release_hold();
}

bool Run::may_write(BufferState& buffer, const Region& region) {
  bool has_writer = false;
  for_each_conflict({&buffer, region, AccessMode::kRead},
                    [&](NodeId, EdgeKind) { has_writer = true; });
  return has_writer;
}

/// Many runs may wait for their turns, and each would ask the one before. So what is not about this
/// one's own tasks waits for its turn too, when those before have ended and answer at once.
void Run::resolve_in_scope(const OpRef& op, const Use& use) {
  const auto scope = scope_.find(use.buffer);
  if (scope == scope_.end()) return;
  scope->second.update(use.region, [&](const Hazards::Cell& cell, const Region& part) {
    bool is_put_off = false;
    cell.for_each_conflict(use.mode, [&](const HazardRef& earlier, bool needs) {
      // Whoever found this run as a reader found that one as the writer, and has asked it. To ask
      // again would double the questions with each such run.
      if (earlier->composite() != nullptr && !may_write(*use.buffer, part)) return;
      if (awaits_turn_ && earlier->composite() != nullptr && !earlier->is_retired()) {
        is_put_off = true;
      } else {
        follow(*op, *earlier, {use.buffer, part, use.mode}, needs);
      }
    });
    if (!is_put_off) return;
    op->add_hold();
    waiting_for_turn_.push_back({op, {use.buffer, part, use.mode}});
  });
}

/// Once the run has ended, all that is left to do for a waiter is to find one reason to skip it.
void Run::pass_on_failure(Op& op, const Use& use) {
  const auto scope = scope_.find(use.buffer);
  if (scope == scope_.end() || !is_reading(use.mode) || op.failure()) return;
  scope->second.cells().any_of(use.region, [&](const Hazards::Cell& cell, const Region& part) {
    if (!cell.writer) return false;
    follow(op, *cell.writer, {use.buffer, part, use.mode}, /*needs=*/true);
    return cell.writer->composite() == nullptr;
  });
}

void Run::resolve_all(std::vector<Waiter>& waiters) {
  for (Waiter& waiter : std::exchange(waiters, {})) resolve(std::move(waiter));
}

std::vector<std::pair<OpRef, OpRef>> Run::held_back(const Op& op) {
  std::vector<std::pair<OpRef, OpRef>> waits;
  const std::lock_guard lock(mutex_);
  if (&op != marker_.get()) return waits;
  if (loop_ != nullptr) waits.emplace_back(*loop_, handle_);
  if (!start_ || start_->is_retired()) return waits;
  for (const Waiter& waiter : waiting_for_turn_) waits.emplace_back(waiter.op, start_);
  for (const Waiter& waiter : waiting_for_all_) waits.emplace_back(waiter.op, handle_);
  for (const PieceRun& piece : pieces_) {
    for (const Waiter& waiter : piece.waiters) waits.emplace_back(waiter.op, handle_);
  }
  return waits;
}

bool Run::look(Deadline now) {
  using namespace std::chrono_literals;
  const std::lock_guard lock(mutex_);
  if (!plan_ || is_apart_ || unsettled_ == 0) return false;
  // Several times what its tasks cost as ops, so that taking it apart adds little to the wait so
  // far.
  Deadline::duration patience = 20ms;
  std::size_t left = 0;
  for (PieceId id = 0; id < pieces_.size(); ++id) {
    PieceRun& piece = pieces_[id];
    std::size_t tasks = piece.state == PieceState::kHeld ? plan_->layout().pieces[id].size() : 0;
    if (piece.state == PieceState::kRunning) {
      tasks = piece.lanes->unclaimed();
      resolve_all(piece.waiters);
    }
    left += tasks;
    patience += tasks * (plan_->device_of(id).has_own_memory() ? 20us : 2us);
  }
  if (std::exchange(last_left_, left) != left) {
    last_progress_ = now;
    scheduler_.watchdog().note_progress();
  }
  if (left != 0 && now - last_progress_ > patience) take_apart();
  return !is_apart_;
}

void Run::expose() {
  const std::lock_guard lock(mutex_);
  if (plan_ && unsettled_ != 0) take_apart();
}

}  // namespace tideline::scheduler
