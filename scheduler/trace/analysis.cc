#include "scheduler/trace/analysis.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "scheduler/trace/reading.h"

namespace tideline::trace {
namespace {

using Time = Trace::Time;

/// The union of intervals of time, which must be added in order of start.
class Coverage {
 public:
  void add(Time start, Time end) {
    if (!intervals_.empty() && start <= intervals_.back().end) {
      intervals_.back().end = std::max(intervals_.back().end, end);
    } else {
      intervals_.push_back({start, end, before(start)});
    }
  }

  /// The length of the union before `time`.
  Time before(Time time) const {
    const auto next = std::ranges::upper_bound(intervals_, time, {}, &Interval::start);
    if (next == intervals_.begin()) return {};
    const auto& [start, end, earlier] = next[-1];
    return earlier + std::min(time, end) - start;
  }

 private:
  struct Interval {
    Time start;
    Time end;
    Time earlier;
  };
  std::vector<Interval> intervals_;
};

std::vector<std::size_t> spans_by(const Trace& trace, Time Trace::Span::* time) {
  std::vector<std::size_t> order(trace.spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t span) { return trace.spans[span].*time; });
  return order;
}

/// Each step goes to a span that is earlier in the order of ends, so the search ends even if the
/// waits form a cycle.
std::vector<std::size_t> critical_path(const Trace& trace) {
  const std::vector<std::size_t> by_end = spans_by(trace, &Trace::Span::end);
  // A rank is a position in that order, from 1; 0 is none.
  std::vector<std::size_t> rank_of(by_end.size());
  for (std::size_t i = 0; i < by_end.size(); ++i) rank_of[by_end[i]] = i + 1;
  std::vector<std::size_t> last_wait(by_end.size());
  for (const auto& [from, to] : trace.waits) {
    if (rank_of[from] < rank_of[to]) last_wait[to] = std::max(last_wait[to], rank_of[from]);
  }

  std::vector<std::size_t> path;
  for (std::size_t rank = by_end.size(); rank != 0;) {
    const std::size_t span = path.emplace_back(by_end[rank - 1]);
    const auto ended =
        std::ranges::upper_bound(std::span(by_end).first(rank - 1), trace.spans[span].ready, {},
                                 [&](std::size_t other) { return trace.spans[other].end; });
    rank = std::max<std::size_t>(last_wait[span], std::to_address(ended) - by_end.data());
  }
  std::ranges::reverse(path);
  return path;
}

void account_for_path(const Trace& trace, const std::vector<Coverage>& busy, Analysis& result) {
  Time now = result.start;
  const auto pass_until = [&](Time time) {
    const Time before = std::exchange(now, std::max(now, time));
    return now - before;
  };
  for (const std::size_t index : result.path) {
    const Trace::Span& span = trace.spans[index];
    result.waiting_for_program += pass_until(std::min(span.ready, span.start));
    const Time gap = pass_until(span.start);
    const Time taken = busy[span.track].before(now) - busy[span.track].before(now - gap);
    result.waiting_for_track += taken;
    result.scheduling += gap - taken;
    (span.kind == Trace::Kind::kWork ? result.work : result.transfers) += pass_until(span.end);
  }
}

/// Returns the device of each track.
std::vector<std::size_t> find_devices(const Trace& trace, std::vector<Analysis::Device>& devices) {
  std::map<std::string, std::size_t> known;
  std::vector<std::size_t> device_of;
  for (const Trace::Track& track : trace.tracks) {
    const auto [entry, is_new] =
        known.try_emplace(device_label(track.process, track.device), devices.size());
    if (is_new) devices.push_back({entry->first});
    devices[entry->second].tracks.push_back(device_of.size());
    device_of.push_back(entry->second);
  }
  return device_of;
}

}  // namespace

Analysis analyse(const Trace& trace) {
  Analysis result{.start = trace.start, .end = trace.start, .path = critical_path(trace)};
  if (!result.path.empty()) result.start = result.end = trace.spans[result.path.back()].end;
  const std::vector<std::size_t> device_of = find_devices(trace, result.devices);
  std::vector<Coverage> busy(trace.tracks.size());
  std::vector<Coverage> working(result.devices.size());
  for (const std::size_t index : spans_by(trace, &Trace::Span::start)) {
    const Trace::Span& span = trace.spans[index];
    Analysis::Device& device = result.devices[device_of[span.track]];
    result.start = std::min({result.start, span.ready, span.start});
    busy[span.track].add(span.start, span.end);
    if (span.kind == Trace::Kind::kWork) {
      device.tasks += span.tasks;
      working[device_of[span.track]].add(span.start, span.end);
    } else if (span.kind == Trace::Kind::kTransfer) {
      ++device.transfers;
      device.bytes += span.bytes;
    }
  }
  for (std::size_t i = 0; i < working.size(); ++i)
    result.devices[i].working = working[i].before(result.end);
  account_for_path(trace, busy, result);
  return result;
}

}  // namespace tideline::trace
