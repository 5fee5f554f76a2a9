#include "scheduler/memory/lookahead.h"

#include <limits>

#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {

void Lookahead::add(const Op& op) {
  Entry entry{turn_of(op)};
  entry.views.reserve(op.use_count());
  for (const Use& use : op.uses()) {
    if (use.region.empty()) continue;
    entry.views.push_back({reinterpret_cast<std::uintptr_t>(&use.buffer->directory()),
                           use.region.offset, entry.turn});
  }
  const std::lock_guard lock(mutex_);
  views_.insert(entry.views.begin(), entry.views.end());
  ops_.emplace(&op, std::move(entry));
  is_empty_.store(false, std::memory_order_relaxed);
}

void Lookahead::remove(const Op& op) {
  // The op's `add` happens before this call, so a relaxed load sees it.
  if (is_empty_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  const auto entry = ops_.extract(&op);
  if (!entry) return;
  for (const View& view : entry.mapped().views) views_.erase(view);
  is_empty_.store(ops_.empty(), std::memory_order_relaxed);
}

Lookahead::Turn Lookahead::turn_of(const Op& op) {
  const std::lock_guard lock(mutex_);
  const auto entry = ops_.find(&op);
  return entry != ops_.end() ? entry->second.turn
                             : Turn{-std::int64_t{op.priority()}, next_number_++};
}

std::optional<Lookahead::Turn> Lookahead::next_use(const Instance& instance) {
  constexpr std::size_t kMostOffsets = 16;
  constexpr Turn kFirst{std::numeric_limits<std::int64_t>::min(), 0};
  const auto directory = reinterpret_cast<std::uintptr_t>(instance.books.directory);
  // Of a tile, only the first row is searched.
  const std::size_t end = instance.region().offset + instance.region().width;
  std::optional<Turn> next;
  const std::lock_guard lock(mutex_);
  for (std::size_t offset = instance.region().offset, seen = 0; seen < kMostOffsets; ++seen) {
    const auto view = views_.lower_bound({directory, offset, kFirst});
    if (view == views_.end() || view->directory != directory || view->offset >= end) break;
    if (!next || view->turn < *next) next = view->turn;
    offset = view->offset + 1;
  }
  return next;
}

}  // namespace tideline::scheduler
