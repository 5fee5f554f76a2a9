#include "devices/user_queues/queue_state.h"

#include <utility>

#include "base/errors.h"

namespace tideline {
namespace {

/// Profiling forces order, because the times of overlapping operations would mean nothing.
QueueOptions in_order_if_profiling(QueueOptions options) {
  options.in_order |= options.profiling;
  return options;
}

}  // namespace

/// One operation of the queue. It deletes itself when it ends.
class QueueState::Operation final : public Work {
 public:
  /// Enqueues an operation, and rethrows any exception of `write`.
  static std::uint64_t submit(QueueState& state, const Write& write, bool is_timed,
                              std::shared_ptr<const void> kept, std::span<const QueuePoint> waits) {
    const Trampoline scope;
    Call call{write, is_timed};
    const std::uint64_t value =
        state.queue_.submit(*new Operation(state, call, std::move(kept)), waits);
    if (call.error) std::rethrow_exception(call.error);
    return value;
  }

 private:
  /// The state that is needed only until the operation is enqueued.
  struct Call {
    const Write& write;
    bool is_timed;
    std::exception_ptr error = nullptr;
  };

  Operation(QueueState& state, Call& call, std::shared_ptr<const void> kept)
      : state_(state), call_(call), kept_(std::move(kept)) {}

  void encode(Encoder& encoder) noexcept override {
    try {
      if (call_.is_timed) start_ = encoder.timestamp();
      call_.write(encoder);
      if (call_.is_timed) end_ = encoder.timestamp();
    } catch (...) {
      call_.error = std::current_exception();
    }
  }

  // The user has the value, and may wait for it on the device's signal at any time.
  bool is_watched() const noexcept override { return events_are_cheap(state_.options_); }
  void on_enqueued(QueuePoint point) noexcept override {
    if (is_watched()) point.queue->request_completion_event(point.value);
  }

  void on_end(const std::exception_ptr& fault) noexcept override {
    if (end_ && !fault) state_.add_timing(value(), start_, std::move(end_));
    state_.device_->timeline().end(*this);
    delete this;
  }

  QueueState& state_;
  Call& call_;
  const std::shared_ptr<const void> kept_;
  Timestamp start_;
  Timestamp end_;
};

QueueState::QueueState(std::shared_ptr<DeviceCore> device, const QueueOptions& options)
    : device_(std::move(device)),
      options_(in_order_if_profiling(options)),
      queue_(*device_, options_) {
  start_tracking();
}

QueueState::~QueueState() {
  queue_.drain();
  stop_tracking();
}

std::uint64_t QueueState::submit(const Write& write, std::shared_ptr<const void> kept) {
  return Operation::submit(*this, write, options_.profiling, std::move(kept), {});
}

std::uint64_t QueueState::submit_wait(QueuePoint point) {
  return Operation::submit(*this, &Encoder::barrier, false, nullptr, {&point, 1});
}

void QueueState::add_timing(std::uint64_t value, const Timestamp& start, Timestamp end) noexcept {
  const std::lock_guard lock(timings_mutex_);
  try {
    const auto started = last_timestamp_ ? last_time_ + start->since(*last_timestamp_) : last_time_;
    last_time_ = timings_.emplace_back(Timing{value, started, started + end->since(*start)}).end;
    last_timestamp_ = std::move(end);
  } catch (...) {
    timing_error_ = std::current_exception();
  }
}

std::vector<Timing> QueueState::take_timings() {
  if (!options_.profiling)
    throw_invalid("this queue of {} was not made with profiling", device_->name());
  const std::lock_guard lock(timings_mutex_);
  if (timing_error_) std::rethrow_exception(std::exchange(timing_error_, nullptr));
  return std::exchange(timings_, {});
}

}  // namespace tideline
