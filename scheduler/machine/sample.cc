#include "scheduler/machine/sample.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/logging.h"
#include "scheduler/machine/device.h"

namespace tideline::scheduler {

Sample::Sample(const Device& device, const Prediction& expected, Observer observer)
    : device_(device), expected_(expected), observer_(std::move(observer)) {}

void Sample::begin(Encoder* encoder) {
  if (encoder != nullptr) {
    ended_load_ = device_.ended_load();
    first_ = encoder->timestamp();
  } else {
    concurrency_ = device_.concurrency();
  }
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
    std::chrono::duration<double> elapsed = elapsed_;
    if (last) {
      // An idle queue's clock also runs while the host enqueues the work, which is not the device's
      // time.
      const std::chrono::duration<double> in_queue = last->since(*first);
      elapsed = std::max(in_queue - elapsed, in_queue / 4);
    }
    observer_(time_alone(std::max(elapsed.count(), 1e-8), /*was_queued=*/last != nullptr));
  } catch (const std::exception& error) {
    log(LogLevel::kInfo, "cannot time work on {}: {}", device_.name(), error.what());
  }
}

double Sample::time_alone(double elapsed, bool was_queued) const {
  const auto shared_with = [&](std::size_t tasks) {
    return elapsed / std::max(1.0, static_cast<double>(tasks) * expected_.occupancy);
  };
  if (!was_queued) return shared_with(std::max(concurrency_, device_.concurrency()));
  // The host cannot see which queues ran beside the op, as a queue that has work may be waiting.
  // But it sees how much booked work the device has ended meanwhile, which corrects the booked
  // time.
  const double ended = device_.ended_load() - ended_load_;
  if (expected_.basis != Basis::kMeasured || ended <= 0) return elapsed;
  const std::chrono::duration<double> span = Deadline::clock::now() - began_;
  return std::clamp(expected_.seconds * span.count() / ended,
                    shared_with(device_.queues().computing()), elapsed);
}

}  // namespace tideline::scheduler
