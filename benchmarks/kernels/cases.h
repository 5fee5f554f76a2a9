#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include <tideline/grid.h>

namespace tideline::benchmarks {

struct KernelCase {
  const char* name;
  Grid grid;
  int n;
};

/// The launches of kernels.cl. A `scale` of 4 gives a GPU enough to do.
inline std::vector<KernelCase> kernel_cases(std::size_t scale) {
  const auto row = [](const char* name, std::size_t items, std::size_t n) {
    return KernelCase{name, {{items / 256}, {256}}, static_cast<int>(n)};
  };
  const auto square = [](const char* name, std::size_t groups, std::size_t n) {
    return KernelCase{name, {{groups, groups}, {16, 16}}, static_cast<int>(n)};
  };
  const std::size_t million = scale * scale << 20;
  return {row("triad", 4 * million, 0),
          row("guarded_triad", 4 * million, 4 * million - 100),
          row("tree_reduction", million, 0),
          square("tiled_product", 32 * scale, 512 * scale),
          square("hot_plate", 85 * scale, 1020 * scale),
          square("stencil", 128 * scale, 2048 * scale),
          row("black_scholes", million, 0),
          row("n_body", 4096 * scale * scale, 4096),
          row("collatz", million / 8, 0),
          row("waves", million / 2, 0),
          row("matrix_vector", 2048 * scale * scale, 2048),
          square("transpose", 128 * scale, 2048 * scale),
          row("look_up", 4 * million, 0),
          {"serial", {{1}, {1}}, static_cast<int>((1 << 18) / (scale * scale * scale * scale))}};
}

/// Each of a launch's three buffers has this many floats.
constexpr std::size_t floats_for(std::size_t scale) { return 4 * scale * scale << 20; }

inline std::vector<float> random_floats(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>(0, 1)(random);
  return values;
}

}  // namespace tideline::benchmarks
