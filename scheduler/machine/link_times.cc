#include "scheduler/machine/link_times.h"

namespace tideline::scheduler {

void LinkTimes::assume(double bandwidth) {
  double unknown = 0;
  bandwidth_.compare_exchange_strong(unknown, bandwidth, std::memory_order_relaxed);
}

std::shared_ptr<Sample> LinkTimes::note_transfer(const Device& device, std::size_t bytes) {
  constexpr std::size_t kLeastBytes = 1 << 20;  // A smaller transfer shows mostly the latency.
  constexpr std::uint64_t kFirstSamples = 3;
  constexpr std::uint64_t kPeriod = 61;
  if (bytes < kLeastBytes) return nullptr;
  const std::uint64_t number = transfers_.fetch_add(1, std::memory_order_relaxed);
  if (number >= kFirstSamples && number % kPeriod != 0) return nullptr;
  return std::make_shared<Sample>(
      device, Prediction{.occupancy = 0}, [this, bytes](double seconds) {
        const std::lock_guard lock(mutex_);
        seconds_per_byte_.observe({}, seconds / static_cast<double>(bytes));
        bandwidth_.store(1 / seconds_per_byte_.predict({}), std::memory_order_relaxed);
      });
}

}  // namespace tideline::scheduler
