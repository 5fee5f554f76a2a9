#include "scheduler/replay/loop.h"

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "scheduler/planning/accesses.h"

namespace tideline::scheduler {
namespace {

/// The handles of the last two rounds, which may be in flight, for cancelling them. Thread-safe.
class LastRounds {
 public:
  void add(OpRef handle) {
    const std::lock_guard lock(mutex_);
    if (is_cancelled_) handle->cancel("");
    handles_[0] = std::exchange(handles_[1], std::move(handle));
  }

  bool cancel() {
    const std::lock_guard lock(mutex_);
    is_cancelled_ = true;
    bool has_skipped = false;
    for (const OpRef& handle : handles_) has_skipped |= handle && handle->cancel("");
    return has_skipped;
  }

 private:
  std::mutex mutex_;  // Taken before a run's lock.
  std::array<OpRef, 2> handles_;
  bool is_cancelled_ = false;
};

/// The body of a repetition's op. It submits each round as a run, and ends after the last round.
class Loop final : public Body {
 public:
  Loop(const RunSpec& spec, const Repetition& repetition, std::shared_ptr<SlotLease> lease)
      : name_(str_format("a round of {}", spec.name.empty() ? "a repetition" : spec.name)),
        round_{spec.plan, spec.table, name_, spec.location, spec.priority},
        budget_(repetition),
        lease_(std::move(lease)) {
    round_.numbers = spec.numbers;
  }

  ~Loop() override {
    const Trampoline scope;
    lease_->release();
  }

  Admission admit(Op& op) override {
    if (!lease_->admit(op, /*follows_tail=*/true)) return Admission::kWait;
    op_ = &op;
    round_.round_of = &round_of_.emplace(RoundOf{op, lease_, budget_});
    op.on_cancel([rounds = rounds_] { return rounds->cancel(); });
    return Admission::kRun;
  }

  void execute(Device*, const Binding*) override { start_rounds(/*ended=*/0); }

 private:
  /// The body of an op that waits for a round and reads the flag. Its destructor starts the next
  /// round, unless the round failed or the flag is set.
  class LoopCondition final : public Body {
   public:
    explicit LoopCondition(Loop& loop) : loop_(loop) {}

    ~LoopCondition() override {
      Op& op = *loop_.op_;
      if (const FailureRef failure = self_->failure()) {
        op.inherit(failure);
      } else if (!is_set_) {
        loop_.start_rounds(/*ended=*/1);
      }
      op.release_end();
    }

    Admission admit(Op& op) override {
      self_ = &op;
      RoundBudget::FlagCopy& copy = loop_.budget_.flag_copy();
      if (copy.sent_bytes == 0) return Admission::kRun;
      if (!op.failure()) read({copy.memory.get(), copy.sent_bytes});
      copy.sent_bytes = 0;
      return Admission::kDrop;
    }

    void execute(Device*, const Binding* flag) override {
      if (loop_.budget_.flag()) read({flag->data, flag->width});
    }

   private:
    void read(std::span<const std::byte> flag) {
      is_set_ = std::ranges::any_of(flag, [](std::byte byte) { return byte != std::byte{0}; });
    }

    Loop& loop_;
    Op* self_ = nullptr;
    bool is_set_ = false;
  };

  void start_rounds(std::size_t ended) noexcept {
    // Without a flag, the next round is enqueued while the current one runs. That is not allowed if
    // a task ignores failures, because it would run even if the current round failed.
    const std::size_t ahead = budget_.flag() || round_.plan->ignores_failures() ? 1 : 2;
    const std::lock_guard lock(mutex_);
    for (in_flight_ -= ended; in_flight_ < ahead && !op_->failure() && budget_.take(1) != 0;
         ++in_flight_) {
      start_round();
    }
  }

  void start_round() noexcept {
    try {
      if (op_->is_asked_to_stop())
        raise(ErrorCode::kCancelled, "it was cancelled after {} rounds", budget_.taken() - 1);
      Op* const previous = previous_ && !previous_->has_succeeded() ? previous_.get() : nullptr;
      round_.edges.after = {&previous, previous != nullptr ? 1U : 0U};
      auto [handle, summary] = Run::submit(round_);
      rounds_->add(std::move(handle));
      previous_ = std::move(summary);
      SmallVector<Use, 1> flag;
      if (budget_.flag()) flag.push_back(round_.table->use_of(*budget_.flag()));
      Op& condition = Op::create<LoopCondition>({.context = op_->context(),
                                                 .name = "the end of a round",
                                                 .location = round_.location,
                                                 .asks_admission = true,
                                                 .uses = flag},
                                                0, *this);
      op_->defer_end();
      condition.add_dependency(*previous_, EdgeKind::kData);
      condition.commit();
    } catch (...) {
      op_->fail(std::current_exception());
    }
  }

  const std::string name_;
  RunSpec round_;
  RoundBudget budget_;
  const std::shared_ptr<LastRounds> rounds_ = std::make_shared<LastRounds>();
  const std::shared_ptr<SlotLease> lease_;
  std::optional<RoundOf> round_of_;
  Op* op_ = nullptr;

  std::mutex mutex_;
  std::size_t in_flight_ = 0;  // The number of rounds that have not ended.
  OpRef previous_;             // The summary op of the last round.
};

/// The accesses of all rounds to buffers other than scratch, as the uses of one task.
SmallVector<Use, 8> uses_of_loop(const Plan& plan, const BindingTable& table) {
  SmallVector<Use, 8> uses;
  for (const auto& [access, memory] : plan.layout().boundary) {
    if (!plan.has_windows(access.resource)) uses.push_back(table.use_of(access));
  }
  // Whether a round reads a window's old contents depends on where the other windows are in this
  // run, so combine the accesses to those resources again.
  std::vector<planning::Access> window_accesses;
  for (planning::NodeId node = 0; node < plan.graph().size() && !plan.recorded().windows.empty();
       ++node) {
    for (const AccessMode mode : kAnalysisOrder) {
      plan.graph().for_each_access(node, [&](const planning::Operand& operand) {
        if (operand.mode == mode && plan.has_windows(operand.resource) &&
            !plan.graph().resources[operand.resource].is_scratch &&
            !table.region_of(operand).empty())
          window_accesses.push_back({operand.resource, table.region_of(operand), mode});
      });
    }
  }
  for (const planning::Access& access : combine(window_accesses, plan.graph().resources))
    uses.push_back(table.use_of(access));
  for (Use& use : uses) use.role = Use::Role::kNoData;  // Each round's pieces move the data.
  return uses;
}

}  // namespace

OpRef submit_loop(const RunSpec& spec, const Repetition& repetition) {
  const SmallVector<Use, 8> uses =
      repetition.most != 0 ? uses_of_loop(*spec.plan, *spec.table) : SmallVector<Use, 8>();
  Scheduler& scheduler = spec.plan->scheduler();
  const std::shared_ptr<SlotLease> lease = spec.plan->in_flight_slots().lease(
      spec.priority, nullptr, /*follows_all=*/spec.numbers != nullptr);
  OpRef op(Op::create<Loop>({.context = scheduler,
                             .is_task = true,
                             .name = spec.name,
                             .location = spec.location,
                             .asks_admission = true,
                             .uses = uses},
                            0, spec, repetition, lease));
  lease->set_owner(op);
  op->count_as_pending(spec.edges.bytes());
  if (spec.numbers) spec.numbers->lose_rest_after(*op);
  scheduler.submit(*op, uses, spec.edges);
  return op;
}

}  // namespace tideline::scheduler
