#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <tideline/sequence.h>

#include "scheduler/ops/op.h"
#include "scheduler/recording/recorded.h"

namespace tideline::scheduler {

/// Gives an op that is being built one of the sequence's numbers, which is lost unless it ends
/// well.
void give_number(Op& op, std::shared_ptr<Sequence> sequence, std::uint64_t number);

/// The numbers that a run took for the numbered tasks of all its rounds. Its rounds begin one after
/// the other.
class Numbers : public std::enable_shared_from_this<Numbers> {
 public:
  /// Throws if the rounds are too many, and then takes none.
  Numbers(std::span<const Recorded::Numbered> tasks, std::size_t rounds);

  /// Returns which round that is.
  std::size_t begin_round() { return begun_++; }

  /// Does nothing if the task that was recorded as `node` is not numbered.
  void give(Op& op, planning::NodeId node, std::size_t round) const;

  /// The numbers of the rounds that have not begun by the end of `loop`, which is being built, are
  /// then lost.
  void lose_rest_after(Op& loop);

 private:
  /// What one sequence gave.
  struct Block {
    std::shared_ptr<Sequence> sequence;
    std::uint64_t first = 0;
    std::uint64_t per_round = 0;
  };
  struct Place {
    planning::NodeId node;
    std::size_t block;
    std::uint64_t offset;  // Within a round.
  };

  const std::size_t rounds_;
  std::size_t begun_ = 0;
  std::vector<Block> blocks_;
  std::vector<Place> places_;  // By rising node.
};

}  // namespace tideline::scheduler
