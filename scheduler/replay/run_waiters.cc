// How ops from outside a run find the tasks in it that they must follow.

#include <algorithm>
#include <chrono>
#include <utility>

#include "scheduler/later.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::NodeId;
using planning::PieceId;

void Run::order(Op& op, Storage& storage, const Region& region, AccessMode mode) {
  resolve_later(op, {&storage, region, mode});
}

void Run::order_after_all(Op& op) { resolve_later(op, {}); }

/// Holds `op` back until then.
void Run::resolve_later(Op& op, const Use& use) {
  later([hold = Activity::Hold(scheduler_.activity()), run = shared_from_this(), waiter = Waiter{OpRef(op), use}]() mutable {
    const std::lock_guard lock(run->mutex_);
    run->resolve(std::move(waiter));
  });
  op.block();
}

/// Something else must hold `op` back.
void Run::follow(Op& op, const HazardCell<HazardRef>& cell, const Use& use) {
  cell.for_each_conflict(use.mode, [&](const HazardRef& earlier, bool needs) {
    if (earlier->is_settled()) return;
    if (Group* group = earlier->group())
      return group->order(op, *use.storage, use.region, use.mode);
    op.follow_late(*earlier, needs ? Link::kNeeds : Link::kOrders);
  });
}

/// Calls `visit(node, link)` for each of the plan's tasks that `use` must follow, as they were
/// planned.
template <class Visit>
void Run::for_each_conflict(const Use& use, Visit visit) {
  const std::vector<Frame::Target>& targets = frame_->targets();
  if (slots_.empty()) {
    slots_.reserve(targets.size());
    for (const Frame::Target& target : targets) slots_.emplace_back(target.storage, slots_.size());
    std::ranges::sort(slots_);
  }
  for (const auto& [storage, slot] :
       std::ranges::equal_range(slots_, use.storage, {}, &decltype(slots_)::value_type::first)) {
    const std::size_t shift = targets[slot].shift;
    // The use may begin before the slot does, if that is bound to a later part of the storage.
    const auto begin =
        std::max<std::ptrdiff_t>(static_cast<std::ptrdiff_t>(use.region.offset - shift), 0);
    const auto end = static_cast<std::ptrdiff_t>(end_of(use.region) - shift);
    if (end <= begin) continue;
    for (const planning::Exit& exit : plan_->exits_near(slot, linear(begin, end - begin))) {
      if (!may_overlap(frame_->use_of(slot, exit.region, use.mode).region, use.region)) continue;
      if (exit.writer != kNone)
        visit(exit.writer, use.mode != AccessMode::kWrite ? Link::kNeeds : Link::kOrders);
      if (use.mode == AccessMode::kRead) continue;
      for (const NodeId reader : plan_->blueprint().dependencies().exit_readers[exit.readers])
        visit(reader, Link::kOrders);
    }
  }
}

/// Links the waiter and lets it go, or keeps it for later.
void Run::resolve(Waiter waiter) {
  Op& op = *waiter.op;
  const Use& use = waiter.use;
  if (use.storage == nullptr) {
    if (!plan_) {
      if (failure_) op.inherit(failure_);
    } else if (is_apart_ || pieces_.empty()) {
      op.follow_late(*marker_, Link::kNeeds);
    } else if (unsettled_ != 0) {
      return waiting_for_all_.push_back(std::move(waiter));
    } else {
      for (PieceId id = 0; id < pieces_.size(); ++id) {
        if (plan_->layout().pieces[id].is_last) op.follow_late(*pieces_[id].op, Link::kNeeds);
      }
    }
  } else if (is_apart_) {
    if (const auto scope = scope_.find(use.storage); scope != scope_.end()) {
      scope->second.update(use.region, [&](const Hazards::Cell& cell, const Region& part) {
        follow(op, cell, {use.storage, part, use.mode});
      });
    }
  } else if (plan_) {
    const planning::Layout& layout = plan_->layout();
    PieceId last_open = kNone;
    bool is_exact = true;
    for_each_conflict(use, [&](NodeId node, Link) {
      const PieceId id = layout.piece_of[node];
      const PieceRun& piece = pieces_[id];
      if (piece.state == PieceState::kFinal) return void(is_exact &= !piece.op->failure());
      if (piece.lanes && piece.lanes->is_done(layout.position_of[node] - layout.pieces[id].begin)) {
        if (op.trace_id() != 0) scheduler_.tracer().on_linked(piece.op->trace_id(), op.trace_id());
        return;
      }
      if (last_open == kNone || id > last_open) last_open = id;
    });
    if (!is_exact) {
      take_apart();
      return resolve(std::move(waiter));
    }
    if (last_open != kNone) return pieces_[last_open].waiters.push_back(std::move(waiter));
    for_each_conflict(use, [&](NodeId node, Link link) {
      const PieceRun& piece = pieces_[layout.piece_of[node]];
      if (piece.state == PieceState::kFinal) op.follow_late(*piece.op, link);
    });
  }
  op.unblock();
}

void Run::resolve_all(std::vector<Waiter>& waiters) {
  for (Waiter& waiter : std::exchange(waiters, {})) resolve(std::move(waiter));
}

std::vector<OpRef> Run::held_back_by(const Op& op) {
  std::vector<OpRef> ops;
  const std::lock_guard lock(mutex_);
  if (&op != handle_.get()) return ops;
  if (loop_ != nullptr) ops.emplace_back(*loop_);
  if (!start_ || start_->is_over()) return ops;
  for (const Waiter& waiter : waiting_for_all_) ops.push_back(waiter.op);
  for (const PieceRun& piece : pieces_) {
    for (const Waiter& waiter : piece.waiters) ops.push_back(waiter.op);
  }
  return ops;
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
    patience += tasks * (plan_->device_of(id).memory() != nullptr ? 20us : 2us);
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
