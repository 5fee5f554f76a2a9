#include "tools/bench/pattern.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tideline::bench {
namespace {

constexpr std::int64_t kRadix = 3;

/// A fixed pseudo-random choice, which is true for about a quarter of all arguments.
bool is_drawn(std::int64_t step, std::int64_t point, std::int64_t neighbour) {
  std::uint64_t hash = 0;
  for (const std::int64_t part : {step, point, neighbour}) {
    hash = (hash + part + 1) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  return hash % 4 == 0;
}

/// The points that point `i` may read. They may be out of range, and may repeat.
std::vector<std::int64_t> candidates(Pattern pattern, std::int64_t width, std::int64_t step,
                                     std::int64_t i) {
  std::vector<std::int64_t> points;
  switch (pattern) {
    case Pattern::kTrivial:
      break;
    case Pattern::kNoComm:
      return {i};
    case Pattern::kStencil:
      return {i - 1, i, i + 1};
    case Pattern::kPeriodic:
      return {(i + width - 1) % width, i, (i + 1) % width};
    case Pattern::kSweep:
      return {i - 1, i};
    case Pattern::kTree:
      return {i / 2};
    case Pattern::kFft: {
      const auto stages = std::max<std::int64_t>(std::bit_width<std::uint64_t>(width - 1), 1);
      const std::int64_t distance = std::int64_t{1} << ((step - 1) % stages);
      return {i - distance, i, i + distance};
    }
    case Pattern::kAllToAll:
      points.resize(width);
      std::iota(points.begin(), points.end(), 0);
      break;
    case Pattern::kSpread:
      for (std::int64_t k = 0; k < kRadix; ++k)
        points.push_back((i + k * width / kRadix + (k == 0 ? 0 : step % 3)) % width);
      break;
    case Pattern::kRandomNearest:
      for (std::int64_t other = i - kRadix / 2; other <= i + (kRadix - 1) / 2; ++other) {
        if (other == i || is_drawn(step, i, other)) points.push_back(other);
      }
      break;
  }
  return points;
}

}  // namespace

const char* to_string(Pattern pattern) {
  constexpr const char* kNames[] = {"trivial", "no_comm",       "stencil", "periodic",
                                    "sweep",   "tree",          "fft",     "all_to_all",
                                    "spread",  "random_nearest"};
  return kNames[static_cast<int>(pattern)];
}

Range Shape::points(std::uint32_t step) const {
  if (pattern == Pattern::kSweep)
    return {std::max(step + width, steps) - steps, std::min({width, step + 1, steps - step})};
  if (pattern == Pattern::kTree)
    return {0, std::min(width, std::uint32_t{1} << std::min(step, 31U))};
  return {0, width};
}

std::vector<std::uint32_t> Shape::predecessors(std::uint32_t step, std::uint32_t point) const {
  std::vector<std::uint32_t> result;
  if (step == 0) return result;
  const Range before = points(step - 1);
  for (const std::int64_t other : candidates(pattern, width, step, point)) {
    if (other >= before.first && other < before.end())
      result.push_back(static_cast<std::uint32_t>(other));
  }
  std::ranges::sort(result);
  result.erase(std::ranges::unique(result).begin(), result.end());
  return result;
}

}  // namespace tideline::bench
