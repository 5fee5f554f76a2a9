#include "scheduler/machine/sample.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/logging.h"
#include "scheduler/machine/device.h"

namespace tideline::scheduler {

Sample::Sample(const Device& device, double occupancy, Observer observer)
    : device_(device), occupancy_(occupancy), observer_(std::move(observer)) {}

void Sample::note_rivals() {
  if (occupancy_ != 0) concurrency_ = std::max(concurrency_, device_.concurrency());
}

void Sample::begin(Encoder* encoder) {
  note_rivals();
  if (encoder != nullptr) first_ = encoder->timestamp();
  began_ = Deadline::clock::now();
}

void Sample::end(Encoder* encoder) {
  elapsed_ = Deadline::clock::now() - began_;
  if (encoder != nullptr) last_ = encoder->timestamp();
}

void Sample::finish(bool has_succeeded) noexcept {
  // The op may outlive the device, whose timestamps these are.
  const auto first = std::move(first_);
  const auto last = std::move(last_);
  if (!has_succeeded || (!last && elapsed_.count() == 0)) return;
  try {
    note_rivals();
    std::chrono::duration<double> elapsed = elapsed_;
    if (last) {
      // An idle queue's clock also runs while the host enqueues the work, which is not the device's
      // time.
      const std::chrono::duration<double> in_queue = last->since(*first);
      elapsed = std::max(in_queue - elapsed, in_queue / 4);
    }
    const double slowdown = std::max(1.0, static_cast<double>(concurrency_) * occupancy_);
    observer_(std::max(elapsed.count(), 1e-8) / slowdown);
  } catch (const std::exception& error) {
    log(LogLevel::kInfo, "cannot time work on {}: {}", device_.name(), error.what());
  }
}

}  // namespace tideline::scheduler
