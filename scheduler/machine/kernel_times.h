#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/threading/spin_lock.h"
#include "scheduler/machine/device.h"
#include "scheduler/machine/sample.h"
#include "scheduler/machine/time_model.h"
#include "scheduler/machine/workload.h"

namespace tideline::scheduler {

/// What a runtime has learned about one kernel on each of its devices, and the choice of the
/// launches that it times. Thread-safe.
class KernelTimes {
 public:
  /// Why a launch goes to its device.
  enum class Purpose : std::uint8_t {
    kWork,
    kTrial,    ///< The device has never run such a launch.
    kRetrial,  ///< The device seemed slower, and its budget for another try is full.
  };

  /// `models` has one from an earlier process for each device. It may be empty.
  KernelTimes(std::uint64_t fingerprint, const Devices& devices, std::vector<TimeModel> models);

  std::uint64_t fingerprint() const { return fingerprint_; }

  /// The result has no occupancy.
  Prediction predict(const Workload& workload, const Device& device);

  /// Counts a launch that is expected to take `prediction`. Returns null unless it is to be timed.
  /// `now` is in seconds of the steady clock.
  std::shared_ptr<Sample> note_launch(const Workload& workload, const Device& device,
                                      const Prediction& prediction, Purpose purpose, double now);

  /// The seconds that a retrial on `device` may cost: a small share of the kernel's time since the
  /// device last got a launch. Each retrial halves that share.
  double retrial_budget(const Device& device) const;

  /// Lets the next few launches go to `device` with no ranking, or none if that is null.
  void set_habit(const Device* device) {
    constexpr std::uint32_t kLaunches = 15;
    habit_.store(device, std::memory_order_relaxed);
    habit_launches_.store(device != nullptr ? kLaunches : 0, std::memory_order_relaxed);
  }
  /// Counts such a launch and returns that device, or returns null if they are used up.
  const Device* take_habit() {
    const std::uint32_t left = habit_launches_.load(std::memory_order_relaxed);
    if (left == 0) return nullptr;
    habit_launches_.store(left - 1, std::memory_order_relaxed);
    return habit_.load(std::memory_order_relaxed);
  }

  /// Nothing unless a launch on the device has been timed in this runtime.
  std::optional<TimeModel> news_of(const Device& device);

 private:
  /// The rate for the features with `key`, in one word.
  struct alignas(8) Answer {
    float rate;
    std::uint32_t key : 29;
    std::uint32_t basis : 3;
  };

  /// A model's values are seconds for each unit of `Workload::span_on`.
  struct Track {
    // Under `lock_`.
    TimeModel model;
    bool has_news = false;
    std::atomic<Answer> answer{};  // The last one. It is read with no lock.

    // These are only hints, so two threads may overwrite each other's changes.
    std::atomic<std::uint32_t> samples{0};  // Since the last surprise.
    std::atomic<std::uint32_t> launches_to_skip{0};
    std::atomic<double> unsampled_seconds{0};
    std::atomic<double> sampled_at{0};
    std::atomic<double> total_at_last_launch{0};
    std::atomic<double> retrial_share{0.02};
    std::atomic<bool> has_unsampled_novelty{true};
  };

  Answer work_out(const Workload& workload, const Device& device);
  void observe(const Workload& workload, const Device& device, double seconds, Purpose purpose);

  const std::uint64_t fingerprint_;
  const Devices& devices_;
  SpinLock lock_;
  std::vector<Track> tracks_;  // By device.
  std::atomic<double> total_seconds_{0};
  std::atomic<const Device*> habit_{nullptr};
  std::atomic<std::uint32_t> habit_launches_{0};
};

}  // namespace tideline::scheduler
