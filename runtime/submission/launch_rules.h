#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <tideline/basic_builder.h>

#include "base/small_vector.h"
#include "devices/compiler/footprint/geometry.h"
#include "devices/core/kernel_variants.h"

namespace tideline {

/// A launch, as the rules for portable kernels see it. The rules are the same on every device.
struct LaunchFacts {
  const detail::LaunchWork& work;
  /// As the kernel takes them: a tile is two, and a graph's parameter has its default value.
  std::span<const KernelArgument> arguments;
  /// The groups, or the work-items of a range. A graph's parameter has its largest value.
  const Dim3& counts;
  bool has_bound_count = false;
};

struct ViewArgument {
  const detail::Argument* argument;
  std::size_t parameter;
};

/// The views among arguments that were checked, each with its parameter of `function`.
SmallVector<ViewArgument, 8> views_of(const backend::FunctionInfo& function,
                                      const LaunchFacts& launch);

/// Throws for what is proved wrong with the views of a launch: their types, their modes and their
/// sizes.
///
/// Returns a bit for each of the first 64 views, which is set if it needs less than it has: a bare
/// view that the kernel does not write, or a `write` that it overwrites and does not read. The
/// answer is kept, so a launch like a recent one costs only a hash.
std::uint64_t apply_launch_rules(const KernelVariants& kernel, const LaunchFacts& launch);

/// Throws if `chunk` of a launch that has passed those rules is proved to reach beyond its part of
/// a view. `parts` has an entry for each view among the arguments.
void check_reach(const KernelVariants& kernel, const LaunchFacts& launch,
                 const detail::Chunk& chunk, std::span<const ViewShape> parts);

/// A hash of all that those two functions learn from `launch`, with `more` mixed in.
std::uint64_t hash_of_launch(const KernelVariants& kernel, const LaunchFacts& launch,
                             std::span<const std::uint64_t> more);

}  // namespace tideline
