#pragma once

#include <cstdint>

namespace tideline::scheduler {

/// Why an op depends on a predecessor. Among the first four, a lower value is a stronger edge.
enum class EdgeKind : std::uint8_t {
  kData,       ///< The op is skipped if the predecessor fails.
  kOrderOnly,  ///< The op runs after the predecessor, whether that fails or not.
  kLifetime,   ///< The op waits only until the predecessor has ended or is enqueued.
  /// As `kData`, for an op that touches no data, so a cancelled predecessor releases it at once.
  kStatusOnly,
  kAfter,  ///< As `kData`, for the user's `.after()`, which waits for all that a handle stands for.
  kChild,  ///< As `kData`, from a child to the end of its family.
};

constexpr bool passes_failures(EdgeKind kind) {
  return kind != EdgeKind::kOrderOnly && kind != EdgeKind::kLifetime;
}

}  // namespace tideline::scheduler
