#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "devices/hal/backend.h"

namespace tideline::cuda {

/// What all of a GPU's streams have in flight, in any of its contexts. The driver spreads streams
/// over a few hardware queues in a way that it does not tell, and a call blocks while its hardware
/// queue is full. Thread-safe.
class GpuLoad {
 public:
  struct Release {
    void operator()(std::atomic<int>* count) const { count->fetch_sub(1); }
  };
  using Permit = std::unique_ptr<std::atomic<int>, Release>;

  /// For one event that a thread can sleep on. Null if there are enough of those: a hardware queue
  /// is full with 56.
  Permit permit_sleeping_event() {
    constexpr int kMostSleepingEvents = 40;
    Permit permit(&sleeping_events_);
    return sleeping_events_.fetch_add(1) < kMostSleepingEvents ? std::move(permit) : nullptr;
  }

  /// A hardware queue is full with about 1,024.
  backend::SharedRoom commands{.capacity = 768};

 private:
  std::atomic<int> sleeping_events_{0};
};

}  // namespace tideline::cuda
