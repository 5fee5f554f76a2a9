#include "scheduler/replay/taskwise_fallback.h"

#include <algorithm>

#include "scheduler/dependencies/linker.h"

namespace tideline::scheduler {
namespace {

using planning::NodeId;
using Phase = PieceState::Phase;

/// The state of a piece after its tasks were withdrawn.
struct Remainder {
  std::vector<bool> is_withdrawn;  // By task.
  /// The piece's op may be claiming the tasks' outputs, so the withdrawn tasks must wait for that
  /// op.
  bool has_data = false;
};

/// No task of the piece begins after this.
Remainder withdraw(PieceState& piece, std::uint32_t tasks) {
  if (piece.advance(Phase::kHeld, Phase::kWithdrawn)) return {std::vector(tasks, true)};
  if (piece.advance(Phase::kAdmitted, Phase::kWithdrawn)) return {std::vector(tasks, true), true};
  if (piece.phase == Phase::kRunning) return {piece.lanes->withdraw()};
  // It is too late for a piece that a queue is writing. If a task is refused now, the whole piece
  // fails.
  piece.advance(Phase::kEncoding, Phase::kFinal);
  if (piece.phase == Phase::kFinal) return {std::vector(tasks, false)};
  std::vector is_withdrawn(piece.refused_task, false);
  is_withdrawn.resize(tasks, true);
  return {is_withdrawn, true};
}

}  // namespace

TaskwiseFallback::TaskwiseFallback(const Plan& plan, const BindingTable& table,
                                   const RunBoundary& boundary, PieceStates& pieces,
                                   const Hooks& hooks)
    : ops_(plan.graph().size()) {
  const planning::Graph& graph = plan.graph();
  const planning::Layout& layout = plan.layout();
  std::vector<Remainder> remainders;
  for (PieceState& piece : pieces)
    remainders.push_back(withdraw(piece, layout.pieces[remainders.size()].size()));

  // The local hazards start with the ops from before the run, and then get the tasks that have
  // begun.
  for (const auto& [resource, region, before] : boundary.inherited()) {
    const Use use = table.use_of(resource, region, AccessMode::kRead);
    hazards_of(*use.buffer)
        .update(use.region, [&, &from = before](Hazards::Cell& cell, const Region&) {
          if (from.writer) cell.writer = from.writer;
          for (const HazardRef& reader : from.readers) cell.note(reader, AccessMode::kRead);
        });
  }
  std::vector<NodeId> withdrawn;
  for (NodeId node = 0; node < graph.size(); ++node) {
    const PieceState& piece = pieces.of(node);
    if (remainders[layout.piece_of[node]].is_withdrawn[pieces.index_of(node)]) {
      const bool is_join = plan.is_added(node) && graph.operands_of[node].empty();
      if (!is_join) withdrawn.push_back(node);  // The local hazards make their own joins.
      continue;
    }
    if (piece.phase != Phase::kRunning) {
      ops_[node] = piece.op;
    } else if (!pieces.has_ended(node)) {
      ops_[node] = proxies_[node] = OpRef(hooks.create_proxy(node));
    }
    for_each_in_hazard_order(plan.uses_of_task(node, table), [&](const Use& use) {
      hazards_of(*use.buffer).update(use.region, [&](Hazards::Cell& cell, const Region&) {
        cell.add(ops_[node], use.mode, 0);
      });
    });
  }

  const auto explicit_edges = planning::CsrLists::group(graph.size(), [&](auto emit) {
    for (const auto& [from, to] : graph.edges) emit(to, from);
  });
  std::unordered_set<const Op*> created;
  for (const NodeId node : withdrawn) {
    const PieceState& piece = pieces.of(node);
    SmallVector<Op*, 4> after;
    for (const NodeId earlier : explicit_edges[node]) {
      if (ops_[earlier]) after.push_back(ops_[earlier].get());
    }
    Op& op = hooks.create_task(node, after);
    ops_[node] = OpRef(op);
    if (piece.phase == Phase::kRefused && piece.refused_task == pieces.index_of(node))
      op.fail(piece.refusal);
    if (piece.has_failed_fetch) inherit_failed_fetches(op, created);
    created.insert(&op);
    if (remainders[layout.piece_of[node]].has_data) op.add_dependency(*piece.op, EdgeKind::kData);
    plan.scheduler().announce_uses(op);
    enter_hazards(op, op.uses(), 0,
                  [&](BufferState& buffer) -> Hazards& { return hazards_of(buffer); });
    op.commit();
  }
}

/// An eager task would have shared its piece's transfers. It fails with those whose bytes it needs,
/// unless an `earlier` task of the fallback overwrites them first.
void TaskwiseFallback::inherit_failed_fetches(Op& op,
                                              const std::unordered_set<const Op*>& earlier) {
  const auto is_input = [&](const Hazards::Cell& cell, const Region&) {
    return !earlier.contains(cell.writer.get());
  };
  for (const Use& use : op.uses()) {
    if (use.region.empty() || !use.moves_data() || !needs_contents(use.mode)) continue;
    for (const auto& [part, failure] :
         use.buffer->directory().failed_fetches(use.region, op.device()->memory_set())) {
      if (hazards_of(*use.buffer).cells().any_of(part, is_input)) op.inherit(failure);
    }
  }
}

Hazards& TaskwiseFallback::hazards_of(BufferState& buffer) {
  return hazards_.try_emplace(&buffer, buffer.size()).first->second;
}

void TaskwiseFallback::order(Op& op, const Use& use) {
  const auto hazards = hazards_.find(use.buffer);
  if (hazards == hazards_.end()) return;
  hazards->second.update(use.region, [&](const Hazards::Cell& cell, const Region&) {
    cell.for_each_conflict(use.mode, [&](const HazardRef& earlier, bool needs_result) {
      // Skip other runs. One is listed here only for bytes that this run merely reads, and for
      // those `op` has already found it in the buffer's own hazards.
      if (earlier->composite() == nullptr) add_dependency_for(op, *earlier, use, needs_result);
    });
  });
}

bool TaskwiseFallback::is_idle() const {
  return std::ranges::all_of(admitted_, [](const OpRef& op) { return op->is_retired(); }) &&
         std::ranges::all_of(
             ops_, [](const OpRef& op) { return !op || op->is_held() || op->is_retired(); });
}

Op* TaskwiseFallback::proxy_of(NodeId node) const {
  const auto proxy = proxies_.find(node);
  return proxy != proxies_.end() ? proxy->second.get() : nullptr;
}

std::vector<OpRef> TaskwiseFallback::take_returned_proxies(const PieceStates& pieces) {
  std::vector<OpRef> returned;
  std::erase_if(proxies_, [&](const auto& entry) {
    if (!pieces.has_ended(entry.first)) return false;
    returned.push_back(entry.second);
    return true;
  });
  return returned;
}

}  // namespace tideline::scheduler
