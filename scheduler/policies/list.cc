#include "scheduler/policies/list.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "scheduler/policies/timetable.h"

namespace tideline::policies {
namespace {

/// The processor of the predecessor that ends last. A tie goes to a processor that is free from
/// then on.
std::optional<ProcessorId> preferred_processor(TaskId task, const Model& model,
                                               const Schedule& schedule,
                                               std::span<const Timetable> timetables) {
  std::optional<ProcessorId> preferred;
  double latest = -1;
  for (const std::uint32_t edge : model.edges_into(task)) {
    const double end = schedule.ends[model.source(edge)];
    if (end < latest) continue;
    const ProcessorId processor = schedule.processors[model.source(edge)];
    if (end > latest || timetables[model.group_of(processor)].free_from(processor) == end) {
      preferred = processor;
    }
    latest = end;
  }
  return preferred;
}

}  // namespace

std::uint64_t schedule_list(const Model& model, std::span<const TaskId> order,
                            const ListOptions& options, Schedule& schedule) {
  const GroupId groups = model.groups();
  std::vector<Timetable> timetables;
  timetables.reserve(groups);
  for (GroupId group = 0; group < groups; ++group) {
    timetables.emplace_back(model.first_processor(group), model.group(group).processors,
                            options.gaps);
  }

  schedule.makespan = 0;
  for (const TaskId task : order) {
    const std::optional<ProcessorId> preferred =
        preferred_processor(task, model, schedule, timetables);
    Timetable::Slot best;
    double best_end = 0;
    double best_score = kInfinity;
    for (GroupId group = 0; group < groups; ++group) {
      const double duration = model.duration(task, group);
      const double penalty =
          options.penalties.empty() ? 0 : options.penalties[std::size_t{task} * groups + group];
      if (duration + penalty == kInfinity) continue;
      const bool is_preferred = preferred && model.group_of(*preferred) == group;
      const Timetable::Slot slot =
          timetables[group].find(model.ready_time(task, group, schedule), duration,
                                 is_preferred ? preferred : std::nullopt);
      const double end = slot.start + duration;
      const double score = end + penalty;
      if (score < best_score || (score == best_score && is_preferred)) {
        best = slot;
        best_end = end;
        best_score = score;
      }
    }
    timetables[model.group_of(best.processor)].book(best, best_end);
    schedule.processors[task] = best.processor;
    schedule.starts[task] = best.start;
    schedule.ends[task] = best_end;
    schedule.makespan = std::max(schedule.makespan, best_end);
  }

  std::uint64_t steps = (model.tasks() + model.edges()) * groups + model.processors();
  for (const Timetable& timetable : timetables) steps += timetable.steps();
  return steps;
}

}  // namespace tideline::policies
