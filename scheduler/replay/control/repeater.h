#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "scheduler/replay/control/round_budget.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {

/// Submits the rounds of a repetition, each as a run, for the op that stands for them all. It is
/// part of that op's body, and keeps the op from ending until the last round has ended.
class Repeater {
 public:
  /// The rounds share `lease`, which the destructor releases.
  Repeater(const RunSpec& spec, const Repetition& repetition, std::shared_ptr<SlotLease> lease);
  ~Repeater();
  Repeater(const Repeater&) = delete;
  Repeater& operator=(const Repeater&) = delete;

  /// Called before `op` starts. From here on, cancelling the op cancels the rounds.
  void attach(Op& op);
  /// Called once the op has started, while it cannot end. `table` replaces the one in the spec,
  /// unless it is null. Needs a `Trampoline`.
  void start(std::shared_ptr<const BindingTable> table = nullptr);

  const std::shared_ptr<RoundBudget>& budget() const { return budget_; }
  /// Whether the flag has stopped the rounds. Only once they have ended.
  bool has_converged() const { return has_converged_; }

 private:
  class LastRounds;
  class EndOfRound;

  void start_rounds(std::size_t ended) noexcept;
  void start_round() noexcept;

  const std::string name_;
  RunSpec round_;
  const std::shared_ptr<RoundBudget> budget_;
  const std::shared_ptr<LastRounds> rounds_;
  const std::shared_ptr<SlotLease> lease_;
  std::optional<RoundOf> round_of_;
  Op* op_ = nullptr;
  bool has_converged_ = false;

  std::mutex mutex_;
  std::size_t in_flight_ = 0;  // The number of rounds that have not ended.
  OpRef previous_;             // The summary op of the last round.
};

}  // namespace tideline::scheduler
