#include "scheduler/policies/timetable.h"

#include <algorithm>

namespace tideline::policies {

Timetable::Timetable(ProcessorId first, std::uint32_t processors, std::size_t gaps)
    : first_(first), gaps_to_keep_(gaps), free_from_(processors) {
  tails_.reserve(processors);
  for (std::uint32_t i = processors; i-- > 0;) tails_.push_back({0, first + i});
}

Timetable::Slot Timetable::find(double ready, double duration,
                                std::optional<ProcessorId> preferred) {
  const double at_tail = std::max(ready, tails_.front().from);
  const bool preferred_is_free = preferred && free_from(*preferred) <= at_tail;
  if (preferred_is_free && at_tail == ready) return {ready, *preferred};

  std::optional<Slot> in_gap;
  if (!gaps_.empty() && gaps_.back().to >= ready + duration) {
    auto gap = std::ranges::lower_bound(gaps_, ready + duration, {}, &Gap::to);
    for (; gap != gaps_.end(); ++gap, ++steps_) {
      const double start = std::max(ready, gap->from);
      if (start + duration > gap->to || (in_gap && start >= in_gap->start)) continue;
      in_gap = {start, gap->processor, static_cast<std::uint32_t>(gap - gaps_.begin())};
      if (start == ready) break;
    }
  }
  if (in_gap && in_gap->start < at_tail) return *in_gap;
  if (preferred_is_free) return {at_tail, *preferred};
  if (in_gap && in_gap->start == at_tail) return *in_gap;
  return {at_tail, std::ranges::upper_bound(tails_, at_tail, {}, &Tail::from)[-1].processor};
}

void Timetable::book(const Slot& slot, double end) {
  double idle_from = 0;
  if (slot.gap) {
    Gap& gap = gaps_[*slot.gap];
    idle_from = gap.from;
    gap.from = end;
    if (gap.from == gap.to) gaps_.erase(gaps_.begin() + *slot.gap);
  } else {
    idle_from = free_from(slot.processor);
    free_from_[slot.processor - first_] = end;
    const Tail tail{end, slot.processor};
    const auto old =
        std::lower_bound(tails_.begin(), tails_.end(), Tail{idle_from, slot.processor});
    *std::move(old + 1, std::lower_bound(old + 1, tails_.end(), tail), old) = tail;
  }
  if (idle_from < slot.start) add_gap({idle_from, slot.start, slot.processor});
}

void Timetable::add_gap(const Gap& gap) {
  if (gaps_.size() / 2 >= gaps_to_keep_) {
    gaps_.erase(gaps_.begin(), gaps_.end() - static_cast<std::ptrdiff_t>(gaps_to_keep_));
  }
  gaps_.insert(std::ranges::upper_bound(gaps_, gap.to, {}, &Gap::to), gap);
}

}  // namespace tideline::policies
