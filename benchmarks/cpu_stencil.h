#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <tideline/tideline.h>

#include "benchmarks/measure.h"

namespace tideline::benchmarks {

struct alignas(64) Cell {
  std::size_t depth = 0;
};

/// Each task takes the largest of its inputs and adds one, so the last row proves the order.
inline void advance(std::span<const Cell> inputs, std::span<Cell> output) {
  output[0].depth = std::ranges::max(inputs, {}, &Cell::depth).depth + 1;
}

/// Rows of tasks that each read three neighbours of the row before.
struct Stencil {
  std::size_t width;
  std::size_t tasks;

  std::size_t steps() const { return tasks / width; }
  std::size_t first(std::size_t i) const { return i == 0 ? 0 : i - 1; }
  std::size_t count(std::size_t i) const { return std::min(i + 2, width) - first(i); }

  /// To a `Runtime` or a `Graph`.
  template <class Target>
  void submit(Target& target, const Buffer<Cell> (&rows)[2]) const {
    for (std::size_t step = 0; step < steps(); ++step) {
      for (std::size_t i = 0; i < width; ++i) {
        target.task().call([](auto inputs, auto output) { advance(inputs, output); },
                           read(rows[step % 2].slice(first(i), count(i))),
                           write(rows[1 - step % 2].slice(i, 1), discard));
      }
    }
  }

  void check(std::span<const Cell> last_row) const {
    require(std::ranges::count(last_row, steps(), &Cell::depth) == std::ssize(last_row), "depths");
  }
};

}  // namespace tideline::benchmarks
