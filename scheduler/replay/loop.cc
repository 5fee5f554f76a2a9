#include "scheduler/replay/loop.h"

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace tideline::scheduler {
namespace {

/// The rounds that may still be in flight. Thread-safe.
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
  std::mutex mutex_;  // Taken before a run's.
  std::array<OpRef, 2> handles_;
  bool is_cancelled_ = false;
};

class Loop final : public Body {
 public:
  Loop(const RunSpec& spec, const Repetition& repetition)
      : name_(str_format("a round of {}", spec.name.empty() ? "a repetition" : spec.name)),
        round_{spec.plan, spec.in_flight, spec.table, {}, name_, spec.location, spec.priority},
        budget_(repetition) {
    round_.budget = &budget_;
    round_.numbers = spec.numbers;
  }

  bool admit(Op& op) override {
    op_ = round_.loop = &op;
    op.on_cancel([rounds = rounds_] { return rounds->cancel(); });
    return true;
  }

  void execute(Device*, const Binding*) override { go_on(/*ended=*/0); }

 private:
  /// Follows a round, reads its flag, and goes on.
  class Verdict final : public Body {
   public:
    explicit Verdict(Loop& loop) : loop_(loop) {}

    ~Verdict() override {
      Op& op = *loop_.op_;
      if (const FailureRef failure = self_->failure()) {
        op.inherit(failure);
      } else if (!is_set_) {
        loop_.go_on(/*ended=*/1);
      }
      op.release_end();
    }

    bool admit(Op& op) override {
      self_ = &op;
      RoundBudget::FlagCopy& copy = loop_.budget_.flag_copy();
      if (copy.sent_bytes == 0) return true;
      if (!op.failure()) read({copy.memory.get(), copy.sent_bytes});
      copy.sent_bytes = 0;
      return false;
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

  void go_on(std::size_t ended) noexcept {
    // With no flag to read, the next run waits in the device's queue while one goes on. But a
    // task that ignores failures would run there even if that one failed.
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
      auto [handle, marker] = Run::submit(round_);
      rounds_->add(std::move(handle));
      round_.previous = std::move(marker);
      SmallVector<Use, 1> flag;
      if (budget_.flag()) flag.push_back(round_.table->use_of(*budget_.flag()));
      Op& verdict = Op::create<Verdict>({.context = op_->context(),
                                         .name = "the end of a round",
                                         .location = round_.location,
                                         .asks_admission = true,
                                         .uses = flag},
                                        0, *this);
      op_->defer_end();
      verdict.add_dependency(*round_.previous, EdgeKind::kData);
      verdict.commit();
    } catch (...) {
      op_->fail(std::current_exception());
    }
  }

  const std::string name_;
  RunSpec round_;
  RoundBudget budget_;
  const std::shared_ptr<LastRounds> rounds_ = std::make_shared<LastRounds>();
  Op* op_ = nullptr;

  std::mutex mutex_;
  std::size_t in_flight_ = 0;  // Runs.
};

}  // namespace

OpRef submit_loop(const RunSpec& spec, const Repetition& repetition) {
  SmallVector<Use, 8> uses;
  if (repetition.most != 0) {
    for (const auto& [access, memory] : spec.plan->layout().boundary) {
      uses.push_back(spec.table->use_of(access));
      uses.back().role = Use::Role::kNoData;  // The pieces of each round get their own.
    }
  }
  Scheduler& scheduler = spec.plan->scheduler();
  OpRef op(Op::create<Loop>({.context = scheduler,
                             .is_task = true,
                             .name = spec.name,
                             .location = spec.location,
                             .asks_admission = true,
                             .uses = uses},
                            0, spec, repetition));
  op->count_as_pending(spec.edges.bytes());
  if (spec.numbers) spec.numbers->lose_rest_after(*op);
  if (spec.previous) op->add_dependency(*spec.previous, EdgeKind::kOrderOnly);
  scheduler.submit(*op, uses, spec.edges);
  return op;
}

}  // namespace tideline::scheduler
