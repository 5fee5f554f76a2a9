#include "devices/backends/cuda/resident/segments.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "devices/backends/cuda/resident/launches.h"

namespace tideline::cuda::resident {
namespace {

/// The positions after 0 at which all tasks before precede all from there on. That is so if each
/// of the former with no follower among them has an edge to each of the latter with no predecessor
/// among them, so it is enough to count those three.
std::vector<std::uint32_t> find_cuts(const backend::CommandGraph& command_graph) {
  const auto size = static_cast<std::uint32_t>(command_graph.size());
  struct Counts {
    std::int64_t sinks = 0;
    std::int64_t sources = 0;
    std::int64_t edges = 0;
  };
  std::vector<Counts> changes(size + 2);  // From the position before.
  const auto count = [&](std::int64_t Counts::* what, std::uint32_t first, std::uint32_t last) {
    if (first > last) return;
    ++(changes[first].*what);
    --(changes[last + 1].*what);
  };

  std::vector<std::uint32_t> first_followers(size, size);
  std::vector<std::uint32_t> last_followers(size, size);
  for (std::uint32_t task = 0; task < size; ++task) {
    const std::span<const std::uint32_t> waits = command_graph.waits(task);
    const std::uint32_t first = waits.empty() ? 0 : std::ranges::max(waits) + 1;
    count(&Counts::sources, first, task);
    for (const std::uint32_t earlier : waits) {
      if (std::exchange(last_followers[earlier], task) == task) continue;
      first_followers[earlier] = std::min(first_followers[earlier], task);
      count(&Counts::edges, first, first_followers[earlier]);
    }
  }
  for (std::uint32_t task = 0; task < size; ++task) {
    count(&Counts::sinks, task + 1, first_followers[task]);
  }

  std::vector<std::uint32_t> cuts;
  Counts now = changes[0];
  for (std::uint32_t at = 1; at <= size; ++at) {
    now.sinks += changes[at].sinks;
    now.sources += changes[at].sources;
    now.edges += changes[at].edges;
    if (now.edges == now.sinks * now.sources) cuts.push_back(at);
  }
  return cuts;
}

}  // namespace

std::span<const std::uint32_t> SegmentView::waits(std::size_t task) const {
  return waits_ = select(whole_.waits(segment_.begin + task));
}

std::vector<std::uint32_t> SegmentView::select(std::span<const std::uint32_t> tasks) const {
  std::vector<std::uint32_t> own;
  for (const std::uint32_t task : tasks) {
    if (segment_.begin <= task && task < segment_.end) own.push_back(task - segment_.begin);
  }
  return own;
}

std::vector<Segment> find_segments(const backend::CommandGraph& command_graph,
                                   std::size_t most_groups) {
  std::vector<Segment> segments;
  std::uint32_t begin = 0;
  for (const std::uint32_t end : find_cuts(command_graph)) {
    const Launches launches(SegmentView(command_graph, {begin, end}));
    if (launches.obstacle().empty() && launches.most_width() <= most_groups) {
      if (segments.empty() || segments.back().end != begin) segments.push_back({begin, end});
      segments.back().end = end;
    }
    begin = end;
  }
  std::erase_if(segments, [&](const Segment& segment) { return segment.size() == 1; });
  std::ranges::stable_sort(segments, std::greater(), &Segment::size);
  segments.resize(std::min(segments.size(), kMostSegments));
  std::ranges::sort(segments, {}, &Segment::begin);
  return segments;
}

}  // namespace tideline::cuda::resident
