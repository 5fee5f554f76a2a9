#pragma once

#include <array>
#include <cstdint>

#include "base/small_vector.h"
#include "devices/compiler/footprint/geometry.h"
#include "devices/compiler/format/access_summary.h"

namespace tideline::compiler {

/// No sum of a few products of 64-bit factors and ids overflows it.
__extension__ using Wide = __int128;

/// A range of integers that includes both of its ends.
struct Interval {
  Wide low = 0;
  Wide high = 0;

  bool is_point() const { return low == high; }
  bool is_empty() const { return low > high; }
};

/// `constant` + the sum of each variable times its factor + some number from 0 to `slack`.
struct Linear {
  // The variables are the group and the local id along each axis, and then the iterations.
  static constexpr std::size_t group(std::size_t axis) { return 2 * axis; }
  static constexpr std::size_t local(std::size_t axis) { return 2 * axis + 1; }
  static constexpr std::size_t iteration(std::size_t depth) { return 6 + depth; }
  static constexpr std::size_t kVariables = 6 + kMostLoopDepth;

  Wide constant = 0;
  std::uint64_t slack = 0;
  std::uint32_t variables = 0;  ///< A bit for each factor that may not be 0.
  std::array<std::int64_t, kVariables> factors = {};
};

/// Some work-items of a launch, in some iterations of some loops: those whose global ids, group
/// ids, local ids and iterations all lie within intervals.
class ItemSet {
 public:
  /// A variable, or a global id, as it adds to a `Linear`.
  struct Term {
    std::int64_t factor;
    std::size_t interval;  ///< For `operator[]` and `narrow`.
  };
  using Terms = SmallVector<Term, Linear::kVariables>;

  /// After the variables' own intervals come those of the global ids.
  static constexpr std::size_t global(std::size_t axis) { return Linear::kVariables + axis; }

  /// More iterations than any loop has time for.
  static constexpr Wide kEndless = Wide{1} << 56;

  /// All of a chunk that is not empty, in every iteration.
  explicit ItemSet(const Geometry& geometry);

  const Interval& operator[](std::size_t interval) const { return intervals_[interval]; }

  /// Keeps only what lies within `bounds`. Returns false if nothing is left.
  bool narrow(std::size_t interval, const Interval& bounds);

  ItemSet with_iterations(std::size_t depth, const Interval& iterations) const {
    ItemSet set = *this;
    set.intervals_[Linear::iteration(depth)] = iterations;
    return set;
  }

  Terms terms_of(const Linear& value) const;

  /// It holds every value, and may hold more.
  Interval range_of(const Linear& value) const;

  /// Whether each combination of values of the terms is that of some member.
  bool has_every_combination(const Linear& value) const;

 private:
  bool reconcile(std::size_t axis);
  bool follows_global_id(const Linear& value, std::size_t axis) const;

  std::array<Interval, Linear::kVariables + 3> intervals_;
  std::array<std::int64_t, 3> group_size_ = {};
};

/// Rounds toward minus infinity. `divisor` is positive.
Wide divide_down(Wide dividend, Wide divisor);

}  // namespace tideline::compiler
