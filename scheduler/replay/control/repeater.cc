#include "scheduler/replay/control/repeater.h"

#include <array>
#include <cstdint>
#include <utility>

#include "scheduler/execution/prelude.h"
#include "scheduler/ops/cancellation.h"

namespace tideline::scheduler {

/// The handles of the last two rounds, which may be in flight, for cancelling them. Thread-safe.
class Repeater::LastRounds {
 public:
  void add(OpRef handle) {
    const std::lock_guard lock(mutex_);
    if (is_cancelled_) Cancellation::cancel(*handle);
    handles_[0] = std::exchange(handles_[1], std::move(handle));
  }

  bool cancel() {
    const std::lock_guard lock(mutex_);
    is_cancelled_ = true;
    bool has_skipped = false;
    for (const OpRef& handle : handles_) has_skipped |= handle && Cancellation::cancel(*handle);
    return has_skipped;
  }

 private:
  std::mutex mutex_;  // Taken before a run's lock.
  std::array<OpRef, 2> handles_;
  bool is_cancelled_ = false;
};

/// The body of an op that waits for a round and reads the flag. Its destructor starts the next
/// round, unless the round failed or the flag is set.
class Repeater::EndOfRound final : public Body {
 public:
  explicit EndOfRound(Repeater& repeater) : repeater_(repeater) {}

  ~EndOfRound() override {
    Op& op = *repeater_.op_;
    if (const FailureRef failure = self_->failure()) {
      op.take_failure(failure);
    } else if (is_set_) {
      repeater_.has_converged_ = true;
    } else {
      repeater_.start_rounds(/*ended=*/1);
    }
    op.release_end();
  }

  Admission admit(Op& op) override {
    self_ = &op;
    RoundBudget& budget = *repeater_.budget_;
    RoundBudget::FlagCopy& copy = budget.flag_copy();
    if (copy.sent_bytes == 0) return Admission::kRun;
    if (!op.failure()) {
      is_set_ = has_set_byte({copy.flag(), copy.sent_bytes, copy.sent_bytes});
      if (copy.rounds > 1) budget.give_back(copy.rounds - *copy.rounds_run());
    }
    copy.sent_bytes = 0;
    return Admission::kDrop;
  }

  void execute(Device*, const Binding* flag) override {
    is_set_ = repeater_.budget_->flag() && has_set_byte(*flag);
  }

 private:
  Repeater& repeater_;
  Op* self_ = nullptr;
  bool is_set_ = false;
};

Repeater::Repeater(const RunSpec& spec, const Repetition& repetition,
                   std::shared_ptr<SlotLease> lease)
    : name_(str_format("a round of {}", spec.name.empty() ? "a repetition" : spec.name)),
      round_{spec.plan, spec.table, name_, spec.location, spec.priority},
      budget_(std::make_shared<RoundBudget>(repetition)),
      rounds_(std::make_shared<LastRounds>()),
      lease_(std::move(lease)) {
  round_.measurements = spec.measurements;
  round_.numbers = spec.numbers;
}

Repeater::~Repeater() {
  const Trampoline scope;
  budget_->flag_copy() = {};  // The op's handles may keep the budget.
  lease_->release();
}

void Repeater::attach(Op& op) {
  op_ = &op;
  round_.round_of = &round_of_.emplace(RoundOf{op, lease_, *budget_});
  op.stop_request().set_action([rounds = rounds_] { return rounds->cancel(); });
}

void Repeater::start(std::shared_ptr<const BindingTable> table) {
  if (table) round_.table = std::move(table);
  start_rounds(/*ended=*/0);
}

void Repeater::start_rounds(std::size_t ended) noexcept {
  // Without a flag, the next round is enqueued while the current one runs. That is not allowed if
  // a task ignores failures, because it would run even if the current round failed.
  const std::size_t ahead = budget_->flag() || round_.plan->ignores_failures() ? 1 : 2;
  const std::lock_guard lock(mutex_);
  for (in_flight_ -= ended; in_flight_ < ahead && !op_->failure() && budget_->take(1) != 0;
       ++in_flight_) {
    start_round();
  }
}

void Repeater::start_round() noexcept {
  try {
    const std::size_t number = budget_->taken() - 1;
    if (op_->made_stop_request() != nullptr)
      raise(ErrorCode::kCancelled, "it was cancelled after {} rounds", number);
    if (const std::uint32_t param = budget_->round_param(); param != planning::kNone)
      round_.table = round_.table->with_value(round_.plan->recorded(), param, number);
    Op* const previous = previous_ && !previous_->has_succeeded() ? previous_.get() : nullptr;
    round_.edges.after = {&previous, previous != nullptr ? 1U : 0U};
    auto [handle, summary] = Run::submit(round_);
    rounds_->add(std::move(handle));
    previous_ = std::move(summary);
    SmallVector<Use, 1> uses;
    if (const auto& flag = budget_->flag()) uses.push_back(round_.table->use_of(*flag));
    Op& end = Op::create<EndOfRound>({.context = op_->context(),
                                      .name = "the end of a round",
                                      .location = round_.location,
                                      .asks_admission = true,
                                      .uses = uses},
                                     0, *this);
    op_->defer_end();
    end.add_dependency(*previous_, EdgeKind::kData);
    end.commit();
  } catch (...) {
    op_->fail(std::current_exception());
  }
}

}  // namespace tideline::scheduler
