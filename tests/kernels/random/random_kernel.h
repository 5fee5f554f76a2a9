#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include <tideline/grid.h>

namespace tideline::test {

/// A kernel with random branches, loops and indices, both as OpenCL C and as a C++ function. It is
/// `kernel void f(global uint* out, global const uint* in, int n)`.
struct RandomKernel {
  /// `in` has this many elements, and no index leaves it.
  static constexpr int kInputs = 8192;
  /// `out` has this many elements for each work-item.
  static constexpr int kOutputsOfItem = 4;

  struct Options {
    bool has_barriers = false;
    bool has_returns = true;
    /// The kernel reads and writes `out` at any index, so it must not run on a device.
    bool has_wild_accesses = false;
  };

  /// What a launch has done to `out`.
  struct Outcome {
    std::vector<std::uint32_t> out;  ///< It starts as zeros.
    std::set<int> read = {};
    std::set<int> written = {};
  };

  std::string source;
  /// Interprets a launch whose groups are in one row.
  std::function<Outcome(const Grid& grid, const std::vector<std::uint32_t>& in, int n)> run;
};

/// Its launches may have up to 300 work-items, and an `n` of up to 300.
RandomKernel random_kernel(unsigned seed, const RandomKernel::Options& options);

}  // namespace tideline::test
