#include "scheduler/replay/numbers.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/errors.h"

namespace tideline::scheduler {
namespace {

/// Limits how many numbers a repetition reserves, so that 64 bits last for billions of runs.
constexpr std::size_t kMostNumberedRounds = std::size_t{1} << 32;

}  // namespace

void give_number(Op& op, std::shared_ptr<Sequence> sequence, std::uint64_t number) {
  op.set_number(number);
  op.when_done([sequence = std::move(sequence), number](const std::exception_ptr& error) {
    if (error) detail::Internals::lose(*sequence, number, number + 1, error);
  });
}

Numbers::Numbers(std::span<const Recorded::Numbered> tasks, std::size_t rounds) : rounds_(rounds) {
  if (rounds > kMostNumberedRounds) {
    throw_invalid(
        "a plan with numbered tasks, such as messages, can repeat at most {} times, not {}",
        kMostNumberedRounds, rounds);
  }
  std::unordered_map<const Sequence*, std::size_t> indices;
  entries_.reserve(tasks.size());
  for (const auto& [node, sequence] : tasks) {
    const auto [index, is_new] = indices.try_emplace(sequence.get(), blocks_.size());
    if (is_new) blocks_.push_back({sequence});
    entries_.push_back({node, index->second, blocks_[index->second].per_round++});
  }
  for (Block& block : blocks_)
    block.first = detail::Internals::take(*block.sequence, rounds * block.per_round);
}

void Numbers::give(Op& op, planning::NodeId node, std::size_t round) const {
  const auto entry = std::ranges::lower_bound(entries_, node, {}, &Entry::node);
  if (entry == entries_.end() || entry->node != node) return;
  const auto& [sequence, first, per_round] = blocks_[entry->block];
  give_number(op, sequence, first + round * per_round + entry->offset);
}

void Numbers::lose_rest_after(Op& loop) {
  loop.when_done([this, self = shared_from_this()](const std::exception_ptr& error) {
    if (begun_ == rounds_) return;
    const std::exception_ptr cause =
        error ? error
              : std::make_exception_ptr(Error(
                    ErrorCode::kCancelled,
                    str_format("a repetition stopped after {} of its {} rounds", begun_, rounds_)));
    for (const auto& [sequence, first, per_round] : blocks_)
      detail::Internals::lose(*sequence, first + begun_ * per_round, first + rounds_ * per_round,
                              cause);
  });
}

}  // namespace tideline::scheduler
