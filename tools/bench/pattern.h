#pragma once

#include <array>
#include <cstdint>
#include <vector>

/// Measures what scheduling costs, with graphs in the style of Task Bench (Slaughter et al., SC
/// 2020): a grid of tasks, each of which reads some points of the step before.
namespace tideline::bench {

enum class Pattern {
  kTrivial,
  kNoComm,
  kStencil,
  kPeriodic,
  kSweep,
  kTree,
  kFft,
  kAllToAll,
  kSpread,
  kRandomNearest,
};

/// Task Bench's `nearest` is the stencil at its default radix, and these graphs use that radix.
inline constexpr std::array kPatterns = {
    Pattern::kTrivial, Pattern::kNoComm,        Pattern::kStencil, Pattern::kPeriodic,
    Pattern::kSweep,   Pattern::kTree,          Pattern::kFft,     Pattern::kAllToAll,
    Pattern::kSpread,  Pattern::kRandomNearest,
};

const char* to_string(Pattern pattern);

struct Range {
  std::uint32_t first = 0;
  std::uint32_t count = 0;

  std::uint32_t end() const { return first + count; }
};

struct Shape {
  Pattern pattern = Pattern::kStencil;
  std::uint32_t width = 16;
  std::uint32_t steps = 1;

  /// The points that have a task at `step`.
  Range points(std::uint32_t step) const;

  /// The points of the step before that a task reads, in order.
  std::vector<std::uint32_t> predecessors(std::uint32_t step, std::uint32_t point) const;
};

}  // namespace tideline::bench
