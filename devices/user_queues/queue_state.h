#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <tideline/queue.h>

#include "devices/submission/device_queue.h"

namespace tideline {

/// The state behind a user's `Queue`. Thread-safe.
class QueueState final : private MemoryUser {
 public:
  using Write = std::function<void(Encoder&)>;

  QueueState(std::shared_ptr<DeviceCore> device, const QueueOptions& options);
  ~QueueState();

  const DeviceCore& device() const { return *device_; }
  const QueueOptions& options() const { return options_; }
  DeviceQueue& queue() { return queue_; }

  /// Enqueues the commands of `write`, and returns their value. `kept` lives until the work ends.
  std::uint64_t submit(const Write& write, std::shared_ptr<const void> kept = nullptr);

  /// Enqueues a barrier that also waits for `point`.
  std::uint64_t submit_wait(QueuePoint point);

  std::vector<Timing> take_timings();

 private:
  class Operation;
  using Timestamp = std::unique_ptr<backend::Timestamp>;

  bool is_busy() const override { return queue_.last_value() > queue_.last_ended(); }
  Point keep(std::shared_ptr<void> object) override { return queue_.keep(std::move(object)); }

  void add_timing(std::uint64_t value, const Timestamp& start, Timestamp end) noexcept;

  const std::shared_ptr<DeviceCore> device_;
  const QueueOptions options_;

  std::mutex timings_mutex_;
  std::vector<Timing> timings_;
  // Each timestamp is measured from the previous timestamp, so the clock may wrap any number of
  // times.
  Timestamp last_timestamp_;
  std::chrono::nanoseconds last_time_ = {};
  std::exception_ptr timing_error_;

  DeviceQueue queue_;  // Last, since its thread uses the members above.
};

}  // namespace tideline
