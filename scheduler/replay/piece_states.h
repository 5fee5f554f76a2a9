#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>

#include "scheduler/ops/op.h"
#include "scheduler/planning/layout.h"
#include "scheduler/replay/host/lanes.h"

namespace tideline::scheduler {

/// The progress of one piece of a run. It changes under the run's lock, except that a queue moves
/// the piece to `kEncoding` and `kRefused` under the queue's lock.
struct PieceState {
  enum class Phase : std::uint8_t {
    kHeld,       ///< The piece's op waits for its predecessors or for a slot.
    kAdmitted,   ///< The op is getting its data. None of the tasks has begun.
    kEncoding,   ///< The tasks are being written into a queue.
    kRefused,    ///< The tasks before `refused_task` are enqueued, and that task has failed.
    kRunning,    ///< The lanes have started. Tasks that have not begun can still be withdrawn.
    kFinal,      ///< The op stands for all of the tasks.
    kWithdrawn,  ///< The fallback runs the tasks, and the op does nothing.
  };

  /// Changes the phase to `to` if it is `from`, and returns whether it did.
  bool advance(Phase from, Phase to) { return phase.compare_exchange_strong(from, to); }

  OpRef op;
  std::atomic<Phase> phase{Phase::kHeld};
  std::shared_ptr<Lanes> lanes;
  bool has_failed_fetch = false;  ///< A transfer of an input has failed.
  std::uint32_t admissions = 0;   ///< Counted only for a joint piece.
  std::uint32_t refused_task = 0;
  std::exception_ptr refusal;
};

/// The pieces of one run, and through them the progress of its tasks.
class PieceStates : public OpVector<PieceState> {
 public:
  PieceStates() = default;
  explicit PieceStates(const planning::Layout& layout)
      : vector(layout.pieces.size()), layout_(&layout) {}

  const PieceState& of(planning::NodeId node) const { return (*this)[layout_->piece_of[node]]; }
  /// The node's position within its piece.
  std::uint32_t index_of(planning::NodeId node) const {
    return layout_->position_of[node] - layout_->pieces[layout_->piece_of[node]].begin;
  }

  /// The ops of the pieces that no piece waits for.
  OpVector<OpRef> last_ops() const {
    OpVector<OpRef> ops;
    for (planning::PieceId id = 0; id < size(); ++id) {
      if (layout_->pieces[id].is_last) ops.push_back((*this)[id].op);
    }
    return ops;
  }

  // `has_begun` and `has_ended` are meaningless for a task that the fallback has withdrawn.

  /// Only for a piece that is running.
  bool has_begun(planning::NodeId node) const { return of(node).lanes->is_claimed(index_of(node)); }
  bool has_ended(planning::NodeId node) const {
    const PieceState& piece = of(node);
    if (piece.phase == PieceState::Phase::kRunning) return piece.lanes->is_done(index_of(node));
    return piece.op->is_retired();
  }

 private:
  const planning::Layout* layout_ = nullptr;
};

}  // namespace tideline::scheduler
