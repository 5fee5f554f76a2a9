#include "devices/backends/level_zero/list_layout.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

namespace tideline::level_zero {
namespace {

using Tasks = std::vector<std::uint32_t>;

/// Each task's distance from a root. Tasks of one depth are independent.
std::vector<std::size_t> depths_of(const backend::CommandGraph& graph) {
  std::vector<std::size_t> depths(graph.size());
  for (std::size_t task = 0; task < graph.size(); ++task) {
    for (const std::uint32_t earlier : graph.waits(task))
      depths[task] = std::max(depths[task], depths[earlier] + 1);
  }
  return depths;
}

/// The tasks of each list. The devices take turns, and each takes all the tasks that it can run
/// without a later turn of another device.
std::vector<Tasks> take_turns(const backend::CommandGraph& graph,
                              std::span<const Hardware* const> devices) {
  std::map<const Hardware*, Tasks> ready;
  std::deque<const Hardware*> waiting;  // The devices that have ready tasks.
  const auto make_ready = [&](std::uint32_t task) {
    const auto [entry, is_new] = ready.try_emplace(devices[task]);
    if (is_new) waiting.push_back(devices[task]);
    entry->second.push_back(task);
  };
  std::vector<Tasks> successors(graph.size());
  std::vector<std::size_t> unmet(graph.size());
  for (std::uint32_t task = 0; task < graph.size(); ++task) {
    for (const std::uint32_t earlier : graph.waits(task)) successors[earlier].push_back(task);
    unmet[task] = graph.waits(task).size();
    if (unmet[task] == 0) make_ready(task);
  }

  std::vector<Tasks> turns;
  for (; !waiting.empty(); waiting.pop_front()) {
    const Tasks& turn = ready.at(waiting.front());
    for (std::size_t done = 0; done != turn.size();) {  // The turn grows meanwhile.
      for (const std::uint32_t later : successors[turn[done++]]) {
        if (--unmet[later] == 0) make_ready(later);
      }
    }
    turns.push_back(std::move(ready.extract(waiting.front()).mapped()));
  }
  return turns;
}

class LayoutBuilder {
 public:
  explicit LayoutBuilder(const backend::CommandGraph& graph)
      : graph_(graph), depths_(depths_of(graph)), places_(graph.size()) {}

  void add_list(const Hardware* hardware, Tasks tasks) {
    std::ranges::sort(tasks, {},
                      [&](std::uint32_t task) { return std::pair(depths_[task], task); });
    std::vector<ListLayout::Level>& levels = layout_.lists.emplace_back(hardware).levels;
    for (const std::uint32_t task : tasks) {
      if (levels.empty() || depths_[levels.back().steps.back().task] != depths_[task])
        levels.emplace_back();
      levels.back().steps.push_back({task});
      places_[task] = {layout_.lists.size() - 1, levels.size() - 1};
    }
    awaited_levels_.clear();
    for (ListLayout::Level& level : levels) {
      // A wait holds back the rest of the list, so the tasks that need none go first.
      std::ranges::stable_partition(level.steps, [&](const ListLayout::Step& step) {
        return std::ranges::all_of(graph_.waits(step.task), [&](std::uint32_t earlier) {
          return is_awaited(places_[earlier]);
        });
      });
      for (ListLayout::Step& step : level.steps) add_waits(step);
    }
  }

  ListLayout finish() {
    for (ListLayout::List& list : layout_.lists) {
      if (!list.levels.back().signal) layout_.final_events.push_back(signal_of(list.levels.back()));
    }
    return std::move(layout_);
  }

 private:
  struct Place {
    std::size_t list;
    std::size_t level;
  };

  /// Whether the newest list follows `place` already, given the waits that it has so far.
  bool is_awaited(const Place& place) const {
    const auto found = awaited_levels_.find(place.list);
    return place.list + 1 == layout_.lists.size() ||
           (found != awaited_levels_.end() && found->second >= place.level);
  }

  void add_waits(ListLayout::Step& step) {
    for (const std::uint32_t earlier : graph_.waits(step.task)) {
      const Place& place = places_[earlier];
      if (is_awaited(place)) continue;
      awaited_levels_[place.list] = place.level;
      step.waits.push_back(signal_of(layout_.lists[place.list].levels[place.level]));
    }
  }

  ListLayout::EventId signal_of(ListLayout::Level& level) {
    if (!level.signal) level.signal = static_cast<ListLayout::EventId>(layout_.events++);
    return *level.signal;
  }

  const backend::CommandGraph& graph_;
  const std::vector<std::size_t> depths_;
  std::vector<Place> places_;
  /// For each earlier list, the last level that the newest list waits for.
  std::map<std::size_t, std::size_t> awaited_levels_;
  ListLayout layout_;
};

}  // namespace

ListLayout lay_out_lists(const backend::CommandGraph& graph,
                         std::span<const Hardware* const> devices) {
  LayoutBuilder builder(graph);
  for (Tasks& turn : take_turns(graph, devices)) {
    const Hardware* hardware = devices[turn.front()];
    builder.add_list(hardware, std::move(turn));
  }
  return builder.finish();
}

}  // namespace tideline::level_zero
