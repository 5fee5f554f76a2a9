#pragma once

#include <set>
#include <vector>

#include "devices/compiler/pipeline/host/workspace.h"

namespace tideline::compiler {

/// A kernel that is cut at its barriers. Region 0 runs a work-item from the kernel's start, and
/// region `k` from barrier `k`, to its next barrier or its end.
///
/// A round runs a region for all work-items. Before each, the caller copies `Area::kUniformOut` to
/// `Area::kUniformIn`, flips the phase there, and sets `next` to 0.
struct Regions {
  /// How the work-items of a group go through the barriers.
  enum class Passage : std::uint8_t {
    kTogether,
    kWithReturns,  ///< Some work-items may have returned, and the others stay together.
    kApart,  ///< Work-items may wait at different barriers, so a round runs every region but 0.
  };

  // The first uniform values, which have 16 bits.
  static constexpr std::uint64_t kNextOffset = 0;  ///< A barrier that a work-item has reached.
  static constexpr std::uint64_t kPhaseOffset = 2;
  static constexpr std::uint16_t kPhaseBit = 1 << 15;

  std::vector<Function*> functions = {};  ///< Each takes the kernel's arguments.
  /// For each region, the barriers that it may end at.
  std::vector<std::set<std::uint16_t>> successors = {};
  Passage passage = Passage::kTogether;
  std::uint64_t uniform_bytes = 4;
};

/// Replaces `kernel` with its regions. Its variables must be in `workspace` already, and the values
/// that live across a barrier are added there.
Regions cut_at_barriers(Function& kernel, Workspace& workspace);

}  // namespace tideline::compiler
