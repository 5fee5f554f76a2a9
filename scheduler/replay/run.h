#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <span>
#include <string_view>
#include <vector>

#include "scheduler/replay/control/round_budget.h"
#include "scheduler/replay/numbers.h"
#include "scheduler/replay/run_monitor.h"
#include "scheduler/replay/run_state.h"
#include "scheduler/replay/run_waiters.h"

namespace tideline::scheduler {

/// What all rounds of a repetition share. The repetition outlives its rounds.
struct RoundOf {
  Op& loop;  ///< It stands for the round in the buffers' hazards.
  std::shared_ptr<SlotLease> lease;
  RoundBudget& budget;
};

struct RunSpec {
  std::shared_ptr<Plan> plan;
  std::shared_ptr<const BindingTable> table;
  std::string_view name = {};
  std::source_location location = {};
  int priority = 0;
  Edges edges = {};
  const RoundOf* round_of = nullptr;
  /// If not null, each task runs by itself, and its time goes here, by its recorded id.
  std::shared_ptr<std::vector<planning::Measurement>> measurements = nullptr;
  /// If not null, `.numbered()` tasks take their numbers from here.
  std::shared_ptr<Numbers> numbers = nullptr;
};

/// One run of a plan. It behaves as if its tasks had been submitted one by one, and costs far less.
///
/// Each piece is one op. The run stands in its buffers' hazards as one summary op, and answers a
/// later op with just the tasks that the op depends on. When pieces cannot behave as their tasks
/// would, the run *falls back*: the tasks that have not begun become eager ops. `Cause` lists the
/// reasons.
///
/// Thread-safe. The run's lock is taken before any lock of an op, a buffer or the plan's slots.
class Run final : public CompositeOp, public Watched, public std::enable_shared_from_this<Run> {
 public:
  enum class Cause : std::uint8_t {
    kRequested,       ///< Each task is to be timed, traced or waited for by itself.
    kFailure,         ///< A task or an input has failed, or a device is lost.
    kCancellation,    ///< The run or one of its predecessors was cancelled.
    kTaskWaits,       ///< A running task defers its end, or waits inside for long.
    kDataDoesNotFit,  ///< A piece cannot get its data as a whole.
    kHeldUp,          ///< A ready task is held back by what other tasks wait for.
  };

  struct Ops {
    OpRef handle;  ///< It ends with the run's tasks, and fails if any of them does.
    OpRef summary;
  };

  /// Needs a `Trampoline`.
  static Ops submit(const RunSpec& spec);

  /// Only for `submit`.
  explicit Run(const RunSpec& spec);

  void order(Op& op, BufferState& buffer, const Region& region, AccessMode mode) override;
  void order_after_all(Op& op) override;
  bool cancel() override;
  bool withdraw(Op& handle) override;
  HiddenWaits hidden_waits() override;
  std::vector<std::string> describe_tasks(std::size_t most) override;
  bool relax(bool lifts_limits) override;
  bool look(Deadline now) override;

  // The rest is for the bodies of the run's ops. The run does not finish while any of those lives.

  const Plan& plan() const { return *live_->plan; }
  const std::shared_ptr<const BindingTable>& table() const { return live_->table; }
  InFlightSlot& in_flight_slot() const { return lease_->slot(); }
  PieceState& piece(planning::PieceId id) { return live_->pieces[id]; }
  /// Null unless the run is a round of a repetition.
  RoundBudget* budget() const { return round_of_ != nullptr ? &round_of_->budget : nullptr; }
  /// Null unless the tasks are to be timed.
  std::vector<planning::Measurement>* measurements() const { return measurements_.get(); }

  Admission admit_piece(planning::PieceId id, Op& op);
  /// For a task of the fallback.
  Admission admit_task(Op& op);
  /// Returns null if the piece was withdrawn.
  std::shared_ptr<Lanes> start_lanes(planning::PieceId id, Lanes::Client& client);
  int priority_of(planning::NodeId node) const { return plan().priority_of(node, priority_); }
  /// A task in a lane has ended, for which a later op waits.
  void on_task_done(planning::PieceId id, std::uint32_t index);
  /// Called once for each piece, when it is enqueued or has ended. Any lock may be held.
  void on_piece_enqueued_or_ended(planning::PieceId id);
  /// A cancellation has reached a piece, or a task of the fallback. Any lock may be held.
  void on_skipped(bool is_recorded_task);

  /// Needs a `Trampoline`.
  void fall_back(Cause cause);
  /// The proxy op of a task that is running in a lane, or null if the run has not fallen back.
  Op* proxy_of(planning::NodeId node);
  /// Keeps `closure` if the task has a proxy op, through which it may have deferred its end.
  void keep_for_proxy(planning::NodeId node, const std::shared_ptr<Body>& closure);
  /// Called when a worker leaves the lanes.
  void end_returned_proxies();

 private:
  /// All that is dropped when the run finishes, since the summary op may stay in hazards for good.
  struct Live : RunState, InOpMemory {
    explicit Live(const RunSpec& spec);

    const std::shared_ptr<Numbers> numbers;
    const std::size_t round;             // Which set of `numbers` this run takes.
    std::vector<TimePoint> time_points;  // Tasks that ignore failures wait for these themselves.
    RunWaiters waiters{*this};
    RunMonitor monitor{*this, waiters};
  };

  // All but `resolve_later`, `watch_if_open` and `finish` need the lock.
  void create_ops(const RunSpec& spec);
  Run* find_predecessor() const;
  void link_pieces(const Edges& edges, Run* predecessor);
  std::optional<Cause> cause_of_failure(planning::PieceId id, Op& op, bool has_fetched);
  std::optional<Cause> reason_not_to_admit(planning::PieceId id, const Op& op);
  void make_final(planning::PieceId id);
  void take_timeline_values(planning::PieceId id);
  void fall_back_locked(Cause cause);
  Op& create_fallback_task(planning::NodeId node, std::span<Op* const> after);
  Op& create_proxy(planning::NodeId node);
  /// `followed` is the run's handle, if the op follows that by the user's `.after()`.
  void resolve_later(Op& op, const Use& use, OpRef followed = {});
  void watch_if_open();
  void finish();

  Scheduler& scheduler_;
  const Plan* const plan_id_;  // Only for comparing.
  const int priority_;
  const RoundOf* const round_of_;
  const std::shared_ptr<std::vector<planning::Measurement>> measurements_;
  std::shared_ptr<SlotLease> lease_;            // Constant once the run is submitted.
  std::atomic<std::size_t> pieces_to_enqueue_;  // Pieces not yet enqueued or ended.

  std::mutex mutex_;
  std::unique_ptr<Live> live_;
  std::size_t skipped_ = 0;  // Recorded tasks of the fallback that a cancellation has reached.
  FailureRef failure_;       // Once the run has finished.
};

}  // namespace tideline::scheduler
