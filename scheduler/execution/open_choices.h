#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "scheduler/execution/placement.h"
#include "scheduler/execution/ranking.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// What a launch keeps while its device is open. The op stands on the likeliest device meanwhile.
class OpenChoice {
 public:
  OpenChoice(std::span<Device* const> candidates, const Demand& demand, double downloaded_bytes);

  /// Makes `device` the choice unless one was made, and returns the choice. Thread-safe.
  Device* settle_on(Device& device) {
    Device* settled = nullptr;
    return device_.compare_exchange_strong(settled, &device) ? &device : settled;
  }

 private:
  friend class OpenChoices;

  const std::vector<Device*> candidates_;
  std::vector<double> submitted_loads_;  // Those of the candidates, when the launch was submitted.
  const Workload workload_;
  const double downloaded_bytes_;  // As in `Inputs`.
  std::atomic<Device*> device_{nullptr};

  // Under the lock of `OpenChoices`.
  std::vector<OpRef> predecessors_;
  bool has_waited_ = false;
  bool is_trial_ = false;

  bool is_applied_ = false;  // Only for the thread that has the ready op.
};

/// Null unless the op was submitted with its device open.
inline OpenChoice* choice_of(const Op& op) {
  const DeviceState* const state = op.find_device_state();
  return state != nullptr ? state->choice.get() : nullptr;
}

/// Places launches at their turn, for which no device had been measured when they were submitted.
///
/// A launch on a device that has never run its like is a *trial*. A device gets only as many trials
/// of a kernel as it can run at once. The other launches of a burst wait until a trial has ended,
/// and are then placed by its time. A trial is ready and ends by itself, so those waits cannot
/// hang.
///
/// Thread-safe. Its lock comes before all others.
class OpenChoices {
 public:
  /// For a ready op with a `choice_of`: moves it to its device. Returns false if the op has to wait
  /// first, and will be advanced again. Needs a `Trampoline`.
  [[nodiscard]] bool resolve(Op& op);

  /// Makes the choice of a pending op now, with what is known.
  void force(Op& op);

  /// The op is ending, and its time has been reported. Needs a `Trampoline`.
  void on_end(Op& op);

  /// The ops that wait for a trial.
  std::vector<OpRef> waiting();

 private:
  /// Of one kernel. While any op waits, a trial is in flight, or an op that has waited is about to
  /// be resolved.
  struct Trials {
    std::map<const Device*, std::size_t> in_flight;
    std::deque<Op*> waiting;

    bool has_room_for(const Ranking::Option& option);
    void wake_one();
  };

  bool choose(Op& op, OpenChoice& choice, bool may_wait);

  std::mutex mutex_;
  std::map<const KernelTimes*, Trials> trials_;
};

}  // namespace tideline::scheduler
