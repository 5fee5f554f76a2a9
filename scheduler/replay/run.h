#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <source_location>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scheduler/diagnostics/watchdog.h"
#include "scheduler/ops/composite_op.h"
#include "scheduler/replay/numbers.h"
#include "scheduler/replay/plan.h"
#include "scheduler/replay/round_budget.h"

namespace tideline::scheduler {

struct RunSpec {
  std::shared_ptr<Plan> plan;
  InFlightSlot& in_flight;
  std::shared_ptr<const BindingTable> table;
  OpRef previous = {};  ///< What had the seat before.
  std::string_view name = {};
  std::source_location location = {};
  int priority = 0;
  Edges edges = {};
  /// If not null, it is a round of this loop, which stands for it in the buffers' hazards and
  /// outlives it. It is skipped if `previous` fails.
  Op* loop = nullptr;
  RoundBudget* budget = nullptr;  ///< That loop's, which outlives the run.
  /// If not null, each task runs by itself, and its time goes here, by its recorded id.
  std::shared_ptr<std::vector<planning::Measurement>> measurements = nullptr;
  /// If not null, each task runs by itself, and the numbered ones get the next round of these.
  std::shared_ptr<Numbers> numbers = nullptr;
};

/// One run of a plan. It behaves as if its tasks had been submitted one by one, and costs far less.
///
/// Each piece is one op, and the run as a whole stands in the buffers' hazards as its marker. That
/// is exact as long as nothing fails and all goes on. Otherwise the run is *taken apart*: each task
/// that has not begun becomes an op of its own, in hazards that are private to the run. That
/// happens when something fails or needs a lost device, on a cancellation, and when the run has
/// stood still for longer than it costs.
class Run final : public CompositeOp, public Watched, public std::enable_shared_from_this<Run> {
 public:
  struct Ops {
    OpRef handle;  ///< It ends with the run's tasks, and fails if any of them does.
    OpRef marker;
  };

  /// The caller must be within a `Trampoline`.
  static Ops submit(const RunSpec& spec);

  explicit Run(const RunSpec& spec);

  void order(Op& op, BufferState& buffer, const Region& region, AccessMode mode) override;
  void order_after_all(Op& op) override;
  bool find_failed_writers(BufferState& buffer, const Region& region, std::size_t most,
                           Writers& writers) override;
  std::vector<std::pair<OpRef, OpRef>> held_back(const Op& op) override;
  bool cancel() override;

  bool look(Deadline now) override;
  void expose() override;

 private:
  class NodeBody;
  class QueuedPiece;
  class HostPiece;
  class Notice;

  enum class PieceState : std::uint8_t {
    kHeld,
    kRunning,  // On the host, where the tasks that have not begun can still be taken out of it.
    kFinal,    // Its op stands for all of its tasks.
    kWithdrawn,
  };

  /// What a window counts as: its bytes in this run, or all that it may cover.
  enum class Extent : std::uint8_t { kExact, kPlanned };

  /// An op from outside that is held back until the tasks that it conflicts with are settled on.
  struct Waiter {
    OpRef op;
    Use use;  // With no storage, it waits for all.
  };

  struct PieceRun {
    OpRef op;
    PieceState state = PieceState::kHeld;
    bool has_started = false;  // Its lanes have, so its data has come to the host.
    std::shared_ptr<Lanes> lanes = nullptr;
    std::vector<Waiter> waiters = {};

    bool awaits_data() const { return state == PieceState::kRunning && !has_started; }
  };

  /// What some bytes' hazards were before the run.
  struct Inherited {
    planning::SlotId slot;
    Region region;  // Within the slot.
    HazardCell<HazardRef> cell;
  };

  // Starting and ending, in run.cc.
  void create_ops(const RunSpec& spec, bool follows_previous);
  void enter_hazards();
  void link_pieces(const RunSpec& spec, bool follows_previous);
  void link_pieces_to(const HazardCell<HazardRef>& cell, planning::SlotId slot,
                      const Region& region);
  bool admit(planning::PieceId piece, Op& op);
  bool needs_unreadable_data(const Op& op) const;
  bool delays_publication(const Op& op) const;
  void make_final(planning::PieceId piece);
  void let_handle_go();
  void take_turn();
  void finish();

  // The ops of pieces and of single tasks, in run_bodies.cc.
  Op& create_piece_op(planning::PieceId id);
  Op& create_node_op(planning::NodeId node, planning::PieceId as_piece);
  OpSpec spec_of(planning::NodeId node) const;
  SmallVector<Use, 8> uses_of(planning::NodeId node, Extent extent = Extent::kExact) const;

  // Ops from outside, in run_waiters.cc. `mutex_` must be held.
  void resolve_later(Op& op, const Use& use);  // It needs no lock.
  void resolve(Waiter waiter);
  bool misses(planning::NodeId node, const Use& use) const;
  bool may_write(BufferState& buffer, const Region& region);
  void resolve_in_scope(const OpRef& op, const Use& use);
  void pass_on_failure(Op& op, const Use& use);
  void resolve_all(std::vector<Waiter>& waiters);
  template <class Visit>
  void for_each_conflict(const Use& use, Visit visit);
  static void follow(Op& op, Op& earlier, const Use& use, bool needs);

  // Taking it apart, in run_apart.cc. `mutex_` must be held.
  void take_apart();
  std::vector<std::vector<bool>> withdraw_pieces();
  std::vector<planning::NodeId> enter_begun_work(const std::vector<std::vector<bool>>& withdrawn);
  OpRef stand_in_for(planning::NodeId node);
  std::vector<OpRef> take_ended_stand_ins();
  Hazards& scope_of(BufferState& buffer);
  void note_skip(bool is_of_piece);  // It needs no lock.
  FailureRef settle_scope();

  Scheduler& scheduler_;
  const int priority_;
  Op* const loop_;
  RoundBudget* const budget_;
  const std::shared_ptr<std::vector<planning::Measurement>> measurements_;
  const std::size_t round_;  // Among those of `numbers_`.

  /// Taken after a plan's, and before any op's. One run takes an earlier one's.
  std::mutex mutex_;

  // These are dropped at the end, as the marker may stay in some hazards for good.
  std::shared_ptr<Plan> plan_;
  InFlightSlot* in_flight_slot_;
  std::shared_ptr<const BindingTable> table_;
  std::shared_ptr<const Numbers> numbers_;
  OpRef start_;  // It follows all that the whole run must; null if there is nothing.
  std::vector<TimePoint>
      time_points_;  // The start's, for tasks that go on when a failure opens those.
  OpRef handle_;
  OpRef marker_;
  std::vector<PieceRun> pieces_;
  std::vector<Inherited> inherited_;
  std::vector<Waiter> waiting_for_all_;
  std::vector<Waiter> waiting_for_turn_;
  std::vector<std::pair<BufferState*, planning::SlotId>> slots_;  // Sorted, once a waiter has come.
  std::vector<OpRef> node_ops_;                                   // Once it was taken apart.
  std::map<planning::NodeId, OpRef> stand_ins_;        // For the tasks that were running then.
  std::vector<std::shared_ptr<Body>> closure_copies_;  // Of those tasks.

  std::size_t unsettled_ = 0;  // Pieces that are held or running.
  bool holds_handle_ = true;
  bool awaits_turn_ = false;  // Its start follows what had the seat before.
  bool is_apart_ = false;
  std::size_t skipped_ = 0;  // Tasks that were given up before they were let go.
  std::unordered_map<BufferState*, Hazards> scope_;
  FailureRef failure_;         // Of its marker, once it has ended.
  std::size_t last_left_ = 0;  // What `look` last found left to do, and when that changed.
  Deadline last_progress_ = {};
};

}  // namespace tideline::scheduler
