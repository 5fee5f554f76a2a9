#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tests/kernels/builtins/catalog.h"

namespace tideline::test {

/// Small kernels compile faster, and more of them become vector loops.
constexpr std::size_t kTrialsInKernel = 8;

struct Trial {
  const Call* call;
  int width;
};

/// The trials, and for each of them the index of the one among `references` that it must equal.
struct Schedule {
  std::vector<Trial> trials;
  std::vector<std::size_t> reference_of;
  std::vector<Trial> references;
};

/// Picks the widths on which each call is tried. `calls` must outlive the result.
Schedule schedule(const std::vector<Call>& calls, unsigned seed);

/// Fills in the `$`, `#` and `@` of a call's expression.
std::string expand(std::string_view text, std::string_view type, int width);

/// The kernels `k0`, `k1` and so on, with `per_kernel` trials each.
std::string source_of(std::span<const Trial> trials, std::size_t per_kernel, bool is_reference);

}  // namespace tideline::test
