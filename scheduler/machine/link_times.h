#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "scheduler/machine/sample.h"
#include "scheduler/machine/time_model.h"

namespace tideline::scheduler {

/// The bandwidth between two memories, as timed transfers have shown it. Thread-safe.
class LinkTimes {
 public:
  /// In bytes a second; 0 if it is unknown.
  double bandwidth() const { return bandwidth_.load(std::memory_order_relaxed); }
  /// Takes over what an earlier process has measured, unless the bandwidth is known already.
  void assume(double bandwidth);

  /// Counts a transfer in a queue of `device`. Returns null unless it is to be timed.
  std::shared_ptr<Sample> note_transfer(const Device& device, std::size_t bytes);

 private:
  std::atomic<double> bandwidth_{0};
  std::atomic<std::uint64_t> transfers_{0};
  std::mutex mutex_;
  TimeModel seconds_per_byte_;
};

}  // namespace tideline::scheduler
