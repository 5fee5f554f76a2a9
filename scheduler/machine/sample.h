#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include <tideline/deadline.h>

#include "devices/submission/encoder.h"

namespace tideline::scheduler {

class Device;

/// Times one op for the estimator: by the device's clock in a queue, and else by the host's. Only
/// the thread that has the op calls it.
class Sample {
 public:
  using Observer = std::function<void(double seconds)>;

  /// `occupancy` is as in `Prediction`, or 0 for an op that does not share the device with tasks.
  /// `observer` gets the time that the op would have taken with the device to itself.
  Sample(const Device& device, double occupancy, Observer observer);

  /// These two go around the op's work. `encoder` is null for work on the calling thread.
  void begin(Encoder* encoder);
  void end(Encoder* encoder);

  /// Called once the op has ended, and before it is destroyed.
  void finish(bool has_succeeded) noexcept;

 private:
  void note_rivals();

  const Device& device_;
  const double occupancy_;
  const Observer observer_;
  std::size_t concurrency_ = 1;  // The most tasks that were seen on the device, with this op.
  Deadline began_;
  Deadline::duration elapsed_ = {};
  std::unique_ptr<backend::Timestamp> first_;
  std::unique_ptr<backend::Timestamp> last_;
};

}  // namespace tideline::scheduler
