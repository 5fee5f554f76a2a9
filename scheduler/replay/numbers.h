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

/// Gives `number` to an op being built. Unless the op succeeds, the number is reported as lost.
void give_number(Op& op, std::shared_ptr<Sequence> sequence, std::uint64_t number);

/// The sequence numbers that a run or repetition has reserved for its numbered tasks, in all
/// rounds. Calls of `begin_round` must not overlap.
class Numbers : public std::enable_shared_from_this<Numbers> {
 public:
  /// Reserves the numbers. Throws, and reserves none, if there are too many rounds.
  Numbers(std::span<const Recorded::Numbered> tasks, std::size_t rounds);

  /// Returns the index of the round that begins.
  std::size_t begin_round() { return begun_++; }

  /// Gives `op` the number of recorded task `node` in `round`, if that task is numbered.
  void give(Op& op, planning::NodeId node, std::size_t round) const;

  /// When `loop`, an op being built, ends: reports the numbers of rounds that never began as lost.
  void lose_rest_after(Op& loop);

 private:
  /// The consecutive numbers that were reserved from one sequence.
  struct Block {
    std::shared_ptr<Sequence> sequence;
    std::uint64_t first = 0;
    std::uint64_t per_round = 0;
  };
  struct Entry {
    planning::NodeId node;
    std::size_t block;
    std::uint64_t offset;  // Within a round.
  };

  const std::size_t rounds_;
  std::size_t begun_ = 0;
  std::vector<Block> blocks_;
  std::vector<Entry> entries_;  // Sorted by node.
};

}  // namespace tideline::scheduler
