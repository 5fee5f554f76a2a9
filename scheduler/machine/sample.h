#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include <tideline/deadline.h>

#include "devices/submission/encoder.h"
#include "scheduler/machine/workload.h"

namespace tideline::scheduler {

class Device;

/// Times one op for the estimator: by the device's clock in a queue, and else by the host's. Only
/// the thread that has the op calls it.
class Sample {
 public:
  using Observer = std::function<void(double seconds)>;

  /// `observer` gets the time that the op would have taken with the device to itself. `expected` is
  /// what placement has booked for it. Its occupancy is 0 if the op does not compete with tasks.
  Sample(const Device& device, const Prediction& expected, Observer observer);

  /// These two go around the op's work. `encoder` is null for work on the calling thread.
  void begin(Encoder* encoder);
  void end(Encoder* encoder);

  /// Called once the op has ended, and before it is destroyed.
  void finish(bool has_succeeded) noexcept;

 private:
  double time_alone(double elapsed, bool was_queued) const;

  const Device& device_;
  const Prediction expected_;
  const Observer observer_;
  // The device's state when the op began, or entered its queue.
  std::size_t concurrency_ = 1;
  double ended_load_ = 0;
  Deadline began_;
  Deadline::duration elapsed_ = {};
  std::unique_ptr<backend::Timestamp> first_;
  std::unique_ptr<backend::Timestamp> last_;
};

}  // namespace tideline::scheduler
