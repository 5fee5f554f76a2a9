#include "devices/backends/cuda/resident/lanes.h"

#include <algorithm>
#include <bitset>
#include <numeric>
#include <utility>

namespace tideline::cuda::resident {
namespace {

// From the end of one empty kernel to that of the next, as benchmarks/replay/ finds it on an H100.
constexpr Microseconds kWithinLane{0.45};
constexpr Microseconds kSolo{0.15};
constexpr Microseconds kAcrossLanes{1.3};
constexpr Microseconds kProgrammaticEdge{0.7};
constexpr Microseconds kPlainEdge{1.05};
constexpr Microseconds kConditionalNode{2.5};  // For each end, with the kernel that decides.
constexpr Microseconds kGraphNode{0.35};       // With any edges or none.

class LaneAssigner {
 public:
  explicit LaneAssigner(std::size_t most) : most_(most) {}

  std::uint32_t size() const { return static_cast<std::uint32_t>(result_.places.size()); }

  /// Places the next launch, and returns its number.
  std::uint32_t add(std::vector<std::uint32_t> follows, const Launch& what) {
    const auto launch = size();
    std::ranges::sort(follows);
    follows.erase(std::ranges::unique(follows).begin(), follows.end());

    Known known{.idle = idle_after(follows)};
    std::vector<std::uint32_t> lanes = choose(follows, known.idle, std::min(what.width, most_));
    for (const std::uint32_t earlier : follows)
      known.end = std::max(known.end, known_[earlier].end);
    for (const std::uint32_t lane : lanes) known.end = std::max(known.end, end_of(lane));
    ++known.end;
    for (const std::uint32_t lane : lanes) {
      last_[lane] = launch;
      known.idle.set(lane);
    }
    known_.push_back(known);
    result_.places.push_back(
        {std::move(follows), std::move(lanes), what.is_brief || what.is_end(), what.role});
    return launch;
  }

  Lanes finish() && {
    result_.count = last_.size();
    for (Lanes::Place& place : result_.places) {
      if (place.role == Launch::Role::kWork) continue;
      place.lanes.resize(result_.count);
      std::iota(place.lanes.begin(), place.lanes.end(), 0);
    }
    return std::move(result_);
  }

 private:
  using LaneSet = std::bitset<kMostLanes>;
  static constexpr std::uint32_t kUnused = ~std::uint32_t{0};

  struct Known {
    /// Lanes whose last launch was this one or an ancestor, at the time when this one was placed.
    LaneSet idle = {};
    std::uint32_t end = 0;  ///< If every launch took one unit of time.
  };

  std::uint32_t end_of(std::uint32_t lane) const {
    return last_[lane] != kUnused ? known_[last_[lane]].end : 0;
  }

  LaneSet idle_after(const std::vector<std::uint32_t>& follows) const {
    LaneSet idle;
    for (const std::uint32_t earlier : follows) {
      for (std::size_t lane = 0; lane < last_.size(); ++lane) {
        if (known_[earlier].idle[lane] && last_[lane] <= earlier) idle.set(lane);
      }
    }
    return idle;
  }

  std::vector<std::uint32_t> choose(const std::vector<std::uint32_t>& follows, const LaneSet& idle,
                                    std::size_t shares) {
    std::vector<std::uint32_t> chosen;
    LaneSet taken;
    const auto take = [&](std::uint32_t lane) {
      if (chosen.size() == shares || taken[lane]) return;
      taken.set(lane);
      chosen.push_back(lane);
    };
    for (const std::uint32_t earlier : follows) {
      for (const std::uint32_t lane : result_.places[earlier].lanes) {
        if (last_[lane] == earlier) take(lane);
      }
    }
    for (std::uint32_t lane = 0; lane < last_.size() && chosen.size() < shares; ++lane) {
      if (idle[lane]) take(lane);
    }
    while (chosen.size() < shares && last_.size() < most_) {
      take(static_cast<std::uint32_t>(last_.size()));
      last_.push_back(kUnused);
    }
    if (chosen.size() == shares) return chosen;

    result_.is_crowded = true;
    std::vector<std::pair<std::uint32_t, std::uint32_t>> busy;
    for (std::uint32_t lane = 0; lane < last_.size(); ++lane) {
      if (!taken[lane]) busy.emplace_back(end_of(lane), lane);
    }
    const auto missing = static_cast<std::ptrdiff_t>(shares - chosen.size());
    std::ranges::partial_sort(busy, busy.begin() + missing);
    for (const auto& [end, lane] : busy) take(lane);
    return chosen;
  }

  const std::size_t most_;
  Lanes result_;
  std::vector<Known> known_;         // Of each launch.
  std::vector<std::uint32_t> last_;  // The last launch of each lane.
};

}  // namespace

Lanes assign_lanes(const backend::CommandGraph& command_graph, const Launches& launches,
                   std::size_t most) {
  LaneAssigner assigner(most);
  std::vector<std::uint32_t> ends;  // The last launch of each task.
  std::vector<std::uint32_t> open;  // The first launch of each branch that has not been left.
  for (std::size_t task = 0; task < launches.tasks(); ++task) {
    std::vector<std::uint32_t> follows;
    for (const std::uint32_t earlier : command_graph.waits(task)) follows.push_back(ends[earlier]);
    for (const Launch& launch : launches.of(task)) {
      if (launch.follows) {
        follows = *launch.follows;
        for (std::uint32_t& earlier : follows) earlier = assigner.size() - earlier;
      }
      if (launch.role == Launch::Role::kEnter) open.push_back(assigner.size());
      if (launch.role == Launch::Role::kLeave) {
        follows.resize(assigner.size() - open.back());
        std::iota(follows.begin(), follows.end(), open.back());
        open.pop_back();
      }
      follows = {assigner.add(std::move(follows), launch)};
    }
    ends.push_back(follows.front());
  }
  return std::move(assigner).finish();
}

Lanes fastest_lanes(const backend::CommandGraph& command_graph, const Launches& launches,
                    std::size_t most) {
  Lanes many = assign_lanes(command_graph, launches, most);
  if (many.count == 1 || !std::ranges::all_of(many.places, &Lanes::Place::is_brief)) return many;
  Lanes one = assign_lanes(command_graph, launches, 1);
  return expected_gain(one) > expected_gain(many) ? std::move(one) : std::move(many);
}

Microseconds expected_gain(const Lanes& lanes) {
  struct Ends {
    Microseconds resident{0};
    Microseconds graph{0};
  };
  std::vector<Ends> ends;  // Of each launch.
  std::vector<Microseconds> lane_ends(lanes.count);
  Ends last{.graph = kGraphNode * lanes.places.size()};
  for (const auto& [follows, own, is_brief, role] : lanes.places) {
    const Microseconds step = is_brief && lanes.count == 1 ? kSolo : kWithinLane;
    Ends end;
    for (const std::uint32_t lane : own)
      end.resident = std::max(end.resident, lane_ends[lane] + step);
    const Microseconds edge = role != Launch::Role::kWork              ? kConditionalNode
                              : follows.size() == 1 && own.size() == 1 ? kProgrammaticEdge
                                                                       : kPlainEdge;
    for (const std::uint32_t earlier : follows) {
      const bool is_in_order =
          role == Launch::Role::kLeave || lanes.places[earlier].role == Launch::Role::kEnter;
      if (!is_in_order && (own.size() != 1 || lanes.places[earlier].lanes != own))
        end.resident = std::max(end.resident, ends[earlier].resident + kAcrossLanes);
      end.graph = std::max(end.graph, ends[earlier].graph + edge);
    }
    for (const std::uint32_t lane : own) lane_ends[lane] = end.resident;
    last = {std::max(last.resident, end.resident), std::max(last.graph, end.graph)};
    ends.push_back(end);
  }
  return last.graph - last.resident;
}

}  // namespace tideline::cuda::resident
