// How a run is taken apart into single tasks.

#include <utility>

#include "base/logging.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/dependencies/linker.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {

using planning::NodeId;
using planning::PieceId;

namespace {

/// Replaces the markers of earlier runs with the failed writers that those have, unless they are
/// far more than `scope` has cells. Runs then keep each other in a chain of logarithmic length, and
/// a writer is copied as often. Returns whether it changed anything.
bool absorb_earlier_runs(BufferState& buffer, Hazards& scope) {
  constexpr std::size_t kFewWriters = 16;
  const std::size_t most = kFewWriters + 2 * scope.cells().cells();
  const Region whole = linear(0, buffer.size());
  CompositeOp::Writers changes;
  const bool are_too_many =
      scope.cells().any_of(whole, [&](const Hazards::Cell& cell, const Region& part) {
        CompositeOp* const earlier = cell.writer ? cell.writer->composite() : nullptr;
        if (earlier == nullptr) return false;
        changes.emplace_back(part, OpRef());
        return !earlier->find_failed_writers(buffer, part, most, changes);
      });
  if (are_too_many) return false;
  for (const auto& [region, writer] : changes)
    scope.update(region, [&op = writer](Hazards::Cell& cell, const Region&) { cell.writer = op; });
  return !changes.empty();
}

}  // namespace

Hazards& Run::scope_of(BufferState& buffer) {
  return scope_.try_emplace(&buffer, buffer.size()).first->second;
}

/// For each piece that is running, which of its tasks have not begun. No other task begins after
/// this.
std::vector<std::vector<bool>> Run::withdraw_pieces() {
  std::vector<std::vector<bool>> withdrawn(pieces_.size());
  for (PieceId id = 0; id < pieces_.size(); ++id) {
    PieceRun& piece = pieces_[id];
    if (piece.state == PieceState::kHeld) piece.state = PieceState::kWithdrawn;
    if (piece.state == PieceState::kRunning) withdrawn[id] = piece.lanes->withdraw();
  }
  return withdrawn;
}

/// The op that stands for a task that has begun; null if it has ended well.
OpRef Run::stand_in_for(NodeId node) {
  const planning::Layout& layout = plan_->layout();
  const PieceId id = layout.piece_of[node];
  const PieceRun& piece = pieces_[id];
  if (piece.state == PieceState::kFinal) return piece.op;
  if (piece.lanes->is_done(layout.position_of[node] - layout.pieces[id].begin)) return {};
  const SmallVector<Use, 8> uses = uses_of(node);
  OpSpec spec = spec_of(node);
  spec.uses = uses;
  OpRef op(Op::create<Body>(spec, 0));
  op->commit_as_running();
  handle_->add_late_dependency(*op, EdgeKind::kData);
  return stand_ins_[node] = op;
}

std::vector<OpRef> Run::take_ended_stand_ins() {
  std::vector<OpRef> ended;
  std::erase_if(stand_ins_, [&](const auto& entry) {
    const planning::Layout& layout = plan_->layout();
    const auto& [node, op] = entry;
    const PieceId id = layout.piece_of[node];
    if (!pieces_[id].lanes->is_done(layout.position_of[node] - layout.pieces[id].begin))
      return false;
    ended.push_back(op);
    return true;
  });
  return ended;
}

/// Enters in the scope all work that has begun, and returns the other tasks in order. A piece of
/// several tasks moves all that their windows may cover, so it stands for those bytes unless they
/// are known to have come.
std::vector<NodeId> Run::enter_begun_work(const std::vector<std::vector<bool>>& withdrawn) {
  const planning::Graph& graph = plan_->graph();
  const planning::Layout& layout = plan_->layout();
  const auto enter = [&](const OpRef& op, std::span<const Use> uses) {
    for_each_in_hazard_order(uses, [&](const Use& use) {
      scope_of(*use.buffer).update(use.region, [&](Hazards::Cell& cell, const Region&) {
        cell.add(op, use.mode, 0);
      });
    });
  };

  std::vector<NodeId> left;
  node_ops_.resize(graph.size());
  for (NodeId node = 0; node < graph.size(); ++node) {
    const PieceId id = layout.piece_of[node];
    const bool has_begun = withdrawn[id].empty()
                               ? pieces_[id].state == PieceState::kFinal
                               : !withdrawn[id][layout.position_of[node] - layout.pieces[id].begin];
    if (!has_begun) {
      left.push_back(node);
      continue;
    }
    const bool is_exact = layout.pieces[id].size() == 1 || pieces_[id].has_started;
    node_ops_[node] = stand_in_for(node);
    enter(node_ops_[node], uses_of(node, is_exact ? Extent::kExact : Extent::kPlanned));
  }
  // These may come last, as nothing that has begun follows them.
  for (const PieceRun& piece : pieces_) {
    if (piece.awaits_data()) enter(piece.op, piece.op->uses());
  }
  return left;
}

void Run::take_apart() {
  if (std::exchange(is_apart_, true)) return;
  const planning::Graph& graph = plan_->graph();
  const planning::Layout& layout = plan_->layout();
  if (log_enabled(LogLevel::kDebug))
    log(LogLevel::kDebug, "{} goes on task by task", handle_->label());

  const std::vector<std::vector<bool>> withdrawn = withdraw_pieces();
  for (const auto& [slot, region, before] : inherited_) {
    const Use use = table_->use_of(slot, region, AccessMode::kRead);
    scope_of(*use.buffer)
        .update(use.region, [&, &from = before](Hazards::Cell& cell, const Region&) {
          if (from.writer) cell.writer = from.writer;
          for (const HazardRef& reader : from.readers) cell.note(reader, AccessMode::kRead);
        });
  }
  const planning::CsrLists edges = planning::CsrLists::group(graph.size(), [&](auto emit) {
    for (const auto& [from, to] : graph.edges) emit(to, from);
  });

  for (const NodeId node : enter_begun_work(withdrawn)) {
    const PieceRun& piece = pieces_[layout.piece_of[node]];
    Op& op = create_node_op(node, planning::kNone);
    node_ops_[node] = OpRef(op);
    if (numbers_) numbers_->give(op, plan_->compiled().recorded_id(node), round_);
    if (start_) op.add_dependency(*start_, EdgeKind::kData);
    if (graph.nodes[node].ignores_failures) scheduler_.add_edges(op, {.time_points = time_points_});
    // Its piece has asked for its data already, which must have come before any of it is used.
    if (piece.awaits_data()) op.add_dependency(*piece.op, EdgeKind::kData);
    for (const NodeId earlier : edges[node]) {
      if (node_ops_[earlier]) op.add_dependency(*node_ops_[earlier], EdgeKind::kData);
    }
    scheduler::enter_hazards(op, op.uses(), 0,
                             [&](BufferState& buffer) -> Hazards& { return scope_of(buffer); });
    handle_->add_late_dependency(op, EdgeKind::kStatusOnly);
    marker_->add_late_dependency(op, EdgeKind::kOrderOnly);
    op.commit();
  }

  for (PieceRun& piece : pieces_) resolve_all(piece.waiters);
  resolve_all(waiting_for_all_);
  let_handle_go();
}

/// A cancellation has reached one of its ops, which may keep its place for long. Whoever needs what
/// is skipped with it must hear of that now.
void Run::note_skip(bool is_of_piece) {
  later([this, is_of_piece, hold = QuiescenceCounter::Hold(scheduler_.quiescence()),
         self = shared_from_this()] {
    const std::lock_guard lock(mutex_);
    if (!plan_) return;
    take_apart();
    const FailureRef failure = handle_->failure();
    if (is_of_piece || !failure) return;
    if (++skipped_ == 1) marker_->skip(failure);
    if (skipped_ == node_ops_.size() && start_) start_->skip(failure);
  });
}

/// Leaves in the scope only the bytes that a failed task wrote last, and returns the failure of
/// one.
FailureRef Run::settle_scope() {
  FailureRef failure;
  for (auto& [buffer, hazards] : scope_) {
    const Region whole = linear(0, buffer->size());
    hazards.update(whole, [](Hazards::Cell& cell, const Region&) {
      cell = {{std::move(cell.writer), {}}};
      cell.writer.drop_if_succeeded();
    });
    while (absorb_earlier_runs(*buffer, hazards)) {
    }
    hazards.cells().inspect(whole, [&](const Hazards::Cell& cell, std::size_t) {
      if (cell.writer) failure = cell.writer->failure();
    });
  }
  if (!failure) scope_.clear();
  return failure;
}

bool Run::find_failed_writers(BufferState& buffer, const Region& region, std::size_t most,
                              Writers& writers) {
  const std::lock_guard lock(mutex_);
  const auto scope = scope_.find(&buffer);
  return scope == scope_.end() ||
         !scope->second.cells().any_of(region, [&](const Hazards::Cell& cell, const Region& part) {
           if (cell.writer) writers.emplace_back(part, *cell.writer);
           return writers.size() > most;
         });
}

}  // namespace tideline::scheduler
