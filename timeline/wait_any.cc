#include <algorithm>
#include <memory>

#include <tideline/timeline_signal.h>

#include "base/errors.h"
#include "timeline/host_signal.h"

namespace tideline {

std::size_t wait_any(std::span<const TimePoint> points) {
  return wait_any_until(points, kNoDeadline).value_or(0);
}

std::optional<std::size_t> wait_any_until(std::span<const TimePoint> points, Deadline deadline) {
  if (points.empty()) throw_invalid("a wait for any of no time points could never end");
  if (!std::ranges::all_of(points,
                           [](const TimePoint& point) { return point.signal != nullptr; })) {
    throw_invalid("a time point has no signal: take one from TimelineSignal::at");
  }
  const auto first_reached = [&]() -> std::optional<std::size_t> {
    const auto found = std::ranges::find_if(
        points, [](const TimePoint& point) { return point.signal->value() >= point.value; });
    if (found == points.end()) return std::nullopt;
    return found - points.begin();
  };
  if (!spin_until([&] { return first_reached().has_value(); }, deadline)) {
    const auto sleeper = std::make_shared<Sleeper>();
    for (const TimePoint& point : points)
      point.signal->when_reached(point.value, Sleeper::Waker{sleeper});
    sleeper->sleep(deadline);
  }
  if (const auto index = first_reached()) return index;
  for (const TimePoint& point : points) {
    if (point.signal->wait_until(point.value, Deadline())) break;  // Throws if it has failed.
  }
  return first_reached();
}

}  // namespace tideline
