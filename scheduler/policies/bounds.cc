// Each bound relaxes the problem: transfers are free, and a task takes its least time.

#include "scheduler/policies/bounds.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace tideline::policies {
namespace {

/// At one end of any schedule, processors are idle for a total of `time` within `reach` of the end.
struct Idleness {
  double time = 0;
  double reach = 0;
};

/// The idle time that the edges force at one end of any schedule. No task can run nearer to that
/// end than its distance, and even at those times too few tasks may be running to fill the
/// processors. The result starts at zero, and rises in both time and reach.
std::vector<Idleness> forced_idleness(std::vector<double> distances,
                                      std::span<const double> durations, double processors) {
  std::vector<double> ends(distances.size());
  std::ranges::transform(distances, durations, ends.begin(), std::plus());
  std::ranges::sort(distances);
  std::ranges::sort(ends);

  std::vector<Idleness> records(1);
  Idleness so_far;
  for (std::size_t started = 0, ended = 0; ended < ends.size();) {
    const bool is_start = started < distances.size() && distances[started] <= ends[ended];
    const double now = is_start ? distances[started] : ends[ended];
    so_far.time += (now - so_far.reach) * (processors - static_cast<double>(started - ended));
    so_far.reach = now;
    if (so_far.time > records.back().time) records.push_back(so_far);
    ++(is_start ? started : ended);
  }
  return records;
}

/// The critical path, and the work together with the idleness that the edges force at both ends.
double precedence_bound(const Model& model) {
  std::vector<double> durations(model.tasks());
  std::vector<double> heads(model.tasks());
  std::vector<double> tails(model.tasks());
  double critical_path = 0;
  for (TaskId task = 0; task < model.tasks(); ++task) {
    durations[task] = model.least_duration(task);
    for (const std::uint32_t edge : model.edges_into(task)) {
      heads[task] =
          std::max(heads[task], heads[model.source(edge)] + durations[model.source(edge)]);
    }
    critical_path = std::max(critical_path, heads[task] + durations[task]);
  }
  for (TaskId task = model.tasks(); task-- > 0;) {
    for (const std::uint32_t edge : model.edges_into(task)) {
      double& tail = tails[model.source(edge)];
      tail = std::max(tail, tails[task] + durations[task]);
    }
  }

  const double processors = model.processors();
  const double work = std::accumulate(durations.begin(), durations.end(), 0.0);
  const std::vector<Idleness> at_start = forced_idleness(std::move(heads), durations, processors);
  std::vector<Idleness> at_end = forced_idleness(std::move(tails), durations, processors);
  const double apart = std::max(critical_path, work / processors);
  double idle = 0;
  for (const Idleness& first : at_start) {
    // The idle times at the two ends add up only if they cannot overlap.
    while (at_end.size() > 1 && first.reach + at_end.back().reach > apart) at_end.pop_back();
    idle = std::max(idle, first.time + at_end.back().time);
  }
  return std::max(critical_path, (work + idle) / processors);
}

bool has_whole_durations(const Model& model) {
  for (TaskId task = 0; task < model.tasks(); ++task) {
    for (GroupId group = 0; group < model.groups(); ++group) {
      const double duration = model.duration(task, group);
      if (duration != std::floor(duration)) return false;
    }
  }
  return true;
}

}  // namespace

double capacity_bound(const Model& model) {
  double work = 0;
  std::vector<double> pinned(model.groups());
  for (TaskId task = 0; task < model.tasks(); ++task) {
    double least = kInfinity;
    std::size_t choices = 0;
    GroupId choice = 0;
    for (GroupId group = 0; group < model.groups(); ++group) {
      const double duration = model.duration(task, group);
      if (duration == kInfinity) continue;
      least = std::min(least, duration * model.group(group).speed);
      ++choices;
      choice = group;
    }
    work += least;
    if (choices == 1) pinned[choice] += model.duration(task, choice);
  }
  double bound = 0;
  double speed = 0;
  for (GroupId group = 0; group < model.groups(); ++group) {
    bound = std::max(bound, pinned[group] / model.group(group).processors);
    speed += model.group(group).speed * model.group(group).processors;
  }
  return std::isfinite(work) ? std::max(bound, work / speed) : bound;
}

double makespan_bound(const Model& model) {
  const double bound = std::max(precedence_bound(model), capacity_bound(model));
  // With free transfers, the best schedule then ends at a whole time. The margin is for rounding.
  return has_whole_durations(model) ? std::max(bound, std::ceil(bound * (1 - 1e-9))) : bound;
}

}  // namespace tideline::policies
