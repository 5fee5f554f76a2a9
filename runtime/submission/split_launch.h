#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <tideline/basic_builder.h>

#include "base/small_vector.h"
#include "devices/core/kernel_variants.h"
#include "runtime/submission/launch_rules.h"
#include "scheduler/ops/use.h"

namespace tideline {

/// A launch as rows of work-items along its last dimension: what any chunk of those rows needs of
/// each view, and the rules that make every way of cutting it give the same result.
class SplitLaunch {
 public:
  /// The rows from `begin` to `end`.
  struct Rows {
    std::size_t begin;
    std::size_t end;
  };

  /// `views` are those among the arguments, and then those of `TaskSpec::uses`. The launch has
  /// passed `apply_launch_rules`, and `function` is one of its kernel's portable implementations.
  SplitLaunch(const backend::FunctionInfo& function, const LaunchFacts& launch,
              std::span<const detail::Argument> views);

  std::size_t axis() const { return axis_; }
  std::size_t rows() const { return rows_; }
  /// A chunk starts at a multiple of this many rows.
  std::size_t unit() const { return unit_; }
  double share_of(Rows chunk) const {
    return rows_ == 0 ? 1
                      : static_cast<double>(chunk.end - chunk.begin) / static_cast<double>(rows_);
  }
  std::span<const detail::Argument> views() const { return views_; }
  /// The widest halo of any view.
  std::size_t halo() const;

  /// The bytes of a view that a chunk needs. Throws if a `part_by` function leaves the view.
  detail::Region part(std::size_t index, Rows chunk) const;
  /// All the memory that a chunk needs.
  SmallVector<scheduler::Use, 8> uses(Rows chunk) const;

  /// Throws if one chunk could use what another writes, or is proved to need more than its part.
  /// The verdict does not depend on the devices.
  void check() const;
  /// Whether a launch is sure to pass `check`, because one like it has. It has no other views than
  /// its arguments, no `part_by` and no reduction, and `uses` are those views.
  static bool is_known_to_pass(const LaunchFacts& launch, std::span<const scheduler::Use> uses);
  /// Throws if the `part_by` functions make these very chunks conflict.
  void check_parts(std::span<const Rows> chunks) const;

 private:
  std::string name_of(std::size_t view) const;
  void check_division(std::size_t index) const;
  std::vector<Rows> sample_chunks() const;
  void check_conflicts(std::span<const Rows> chunks) const;
  void check_reach_once() const;

  const backend::FunctionInfo& function_;
  const LaunchFacts& launch_;
  const std::span<const detail::Argument> views_;
  std::size_t axis_ = 0;
  std::size_t rows_ = 0;
  std::size_t unit_ = 1;
};

inline detail::Division::Kind division_of(const detail::Argument& view) {
  return view.division != nullptr ? view.division->kind : detail::Division::Kind::kWhole;
}

inline bool is_reduction(const detail::Argument& view) {
  return division_of(view) == detail::Division::Kind::kReduction;
}

/// Whether each chunk gets only a part of the view.
inline bool is_partitioned(const detail::Argument& view) {
  return division_of(view) == detail::Division::Kind::kRows ||
         division_of(view) == detail::Division::Kind::kElements;
}

}  // namespace tideline
