#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/small_vector.h"
#include "scheduler/coherence/coherence_directory.h"
#include "scheduler/execution/placement.h"
#include "scheduler/machine/kernel_times.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// Where a task's data is, and when its predecessors are expected to have ended.
class Inputs {
 public:
  struct Part {
    MemorySet holders;
    double bytes;
    double written_bytes;  ///< Those among `bytes` that the task changes.
  };

  /// Counts `op`, which may be null, as a predecessor.
  void follow(const Op* op);
  /// Follows the last users of the use's bytes, and takes the data to be where the tasks so far
  /// will leave it. If `users` is not null, it gets those users.
  void add_by_hazards(const Use& use, std::vector<OpRef>* users = nullptr);
  /// Takes the data to be where it is now, or is on its way to.
  void add_by_directory(const Use& use);

  /// The caller is likely to download so much of what the task writes.
  void expect_download(double bytes) { downloaded_bytes_ += bytes; }

  /// So much of the device's backlog belongs to later tasks, and does not delay this one.
  void overtake(const Device& device, double seconds) { overtaken_.emplace_back(&device, seconds); }

  /// The part of the device's backlog that comes before the task.
  double backlog_of(const Device& device) const;
  double downloaded_bytes() const { return downloaded_bytes_; }
  std::span<const Part> parts() const { return parts_; }
  /// Both are seconds of the steady clock.
  double now() const { return now_; }
  double ready() const { return ready_; }

 private:
  void add(const Use& use, std::span<const CoherenceDirectory::Holding> holdings);

  SmallVector<Part, 8> parts_;
  std::vector<std::pair<const Device*, double>> overtaken_;
  double downloaded_bytes_ = 0;
  double now_ = steady_seconds();
  double ready_ = now_;
};

/// What it would cost to run one task on each of its candidate devices, and the choice among them.
/// It refers to the arguments of its constructor. Not thread-safe.
class Ranking {
 public:
  using Purpose = KernelTimes::Purpose;

  /// Times are in seconds.
  struct Option {
    Device* device = nullptr;
    Prediction prediction = {};
    double backlog = 0;   ///< The work that the device has been given, and has not ended.
    double wait = 0;      ///< For the device and the predecessors.
    double transfer = 0;  ///< To bring the task's data.
    /// The time until the task ends, with penalties for doubt and for taking data from its users.
    double cost = 0;
    bool lacks_room = false;  ///< Beside the device's pins.

    double cautious_seconds() const { return prediction.seconds * prediction.doubt(); }
    bool is_better_than(const Option& other) const {
      return lacks_room != other.lacks_room ? other.lacks_room : cost < other.cost;
    }
  };

  Ranking(OpContext& context, std::span<Device* const> candidates, std::span<const Use> uses,
          const Workload& workload, const Inputs& inputs);

  std::span<const Option> options() const { return options_; }
  const Option& chosen() const { return *chosen_; }

  /// Chooses `option`, one of `options`, in place of the one of least cost.
  void choose(const Option& option, Purpose purpose, const char* why);
  /// May give up some time now to gain more later: it tries a device again that has long been
  /// passed over, moves data to a faster device once staying has cost as much as moving, or moves a
  /// slice to its neighbours.
  void invest();

  /// Whether another device would run the task clearly faster, if it had the data.
  bool has_faster_option() const;

  /// Counts the task as launched on the chosen device. The result is for `book`.
  Booking close() const;

 private:
  Option evaluate(Device& device, bool has_rivals) const;
  bool fetches_only_halos() const;
  const Option* find_block_owner() const;
  bool pay_rent(const Option& faster) const;
  std::string reason() const;

  OpContext& context_;
  const std::span<Device* const> candidates_;
  const std::span<const Use> uses_;
  const Workload& workload_;
  const Inputs& inputs_;
  SmallVector<const Device*, 8> sources_;  // For each part of the inputs; null for the host.
  SmallVector<Option, 8> options_;
  const Option* chosen_ = nullptr;
  Purpose purpose_ = Purpose::kWork;
  const char* why_ = nullptr;  // Null if the option of least cost is chosen.
};

}  // namespace tideline::scheduler
