#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include <tideline/deadline.h>
#include <tideline/error.h>
#include <tideline/export.h>

namespace tideline {

class TimelineSignal;

/// A value on a timeline. It keeps its signal alive.
struct TimePoint {
  std::shared_ptr<TimelineSignal> signal = nullptr;
  std::uint64_t value = 0;
};

/// A 64-bit value that only rises. A wait may come before its signal, and a value that was reached
/// stays reached even if the timeline fails later. Every member is thread-safe.
///
/// A signal must be owned by a `std::shared_ptr`. To write your own, override the protected
/// members.
class TIDELINE_API TimelineSignal : public std::enable_shared_from_this<TimelineSignal> {
 public:
  /// Receives null if the value was reached, and otherwise the timeline's error.
  using Callback = std::function<void(const std::exception_ptr& error)>;

  virtual ~TimelineSignal();

  std::uint64_t value() const { return do_value(); }

  /// Raises the timeline to `value`. Signalling the current value does nothing. A lower value
  /// throws, and so does a higher value after `fail`.
  void signal(std::uint64_t value) { do_signal(value); }

  /// Ends every present and future wait for a value that is not reached yet, with `error`. Later
  /// calls do not replace the error.
  void fail(std::exception_ptr error);

  template <class Exception>
    requires std::is_base_of_v<std::exception, Exception>
  void fail(const Exception& error) {
    fail(std::make_exception_ptr(error));
  }

  /// Blocks until `value` is reached. If the timeline fails before that, throws an `Error`: the
  /// error that was given to `fail`, or an error whose `cause()` is the exception given to `fail`.
  void wait(std::uint64_t value) const { wait_until(value, kNoDeadline); }

  /// Returns false if `value` was not reached in time.
  template <class Rep, class Period>
  bool wait(std::uint64_t value, std::chrono::duration<Rep, Period> timeout) const {
    return wait_until(value, deadline_after(timeout));
  }
  bool wait_until(std::uint64_t value, Deadline deadline) const;

  /// Calls `callback` once, when `value` is reached or the timeline fails. It runs on the thread
  /// that signals or fails the timeline, or on the calling thread if that has happened already. The
  /// callback must not block. An exception that it throws on the signalling thread is logged.
  void when_reached(std::uint64_t value, Callback callback) {
    do_when_reached(value, std::move(callback));
  }

  TimePoint at(std::uint64_t value);

 protected:
  virtual std::uint64_t do_value() const = 0;
  virtual void do_signal(std::uint64_t value) = 0;
  virtual void do_fail(std::exception_ptr error) = 0;
  virtual bool do_wait(std::uint64_t value, Deadline deadline) const = 0;
  virtual void do_when_reached(std::uint64_t value, Callback callback) = 0;
};

/// A signal that the host raises. Its waiters spin briefly, then sleep on a futex.
TIDELINE_API std::shared_ptr<TimelineSignal> make_host_signal(std::uint64_t initial_value = 0);

/// Blocks until one of `points` is reached, and returns the index of the first reached point. If no
/// point is reached and one of the timelines has failed, throws as `TimelineSignal::wait` does.
TIDELINE_API std::size_t wait_any(std::span<const TimePoint> points);

/// These two return nothing if no point was reached in time.
TIDELINE_API std::optional<std::size_t> wait_any_until(std::span<const TimePoint> points,
                                                       Deadline deadline);
template <class Rep, class Period>
std::optional<std::size_t> wait_any(std::span<const TimePoint> points,
                                    std::chrono::duration<Rep, Period> timeout) {
  return wait_any_until(points, deadline_after(timeout));
}

}  // namespace tideline
