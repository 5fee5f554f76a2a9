#pragma once

#include <cstddef>

/// A file that exceeds one of these limits is rejected. docs/command-line.md lists them.
namespace tideline::graphs {

inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;
inline constexpr std::size_t kMaxTasks = 10'000'000;
inline constexpr std::size_t kMaxEdges = 100'000'000;
inline constexpr std::size_t kMaxJsonValues = 100'000'000;
inline constexpr std::size_t kMaxJsonDepth = 200;

/// The largest cost, size or speed. Sums of them stay finite.
inline constexpr double kMaxQuantity = 1e100;
/// The least speed. A cost or a size divided by it stays finite too.
inline constexpr double kMinSpeed = 1e-100;

}  // namespace tideline::graphs
