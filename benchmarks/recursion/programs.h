#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

/// Recursive programs, for Tideline and for its peers. Each call is a task.
namespace tideline::benchmarks {

inline constexpr int kFibonacci = 30;
inline constexpr int kQueens = 12;
inline constexpr std::size_t kLeaf = 4096;

/// The squares of the next row that earlier queens attack, a bit for each.
struct Board {
  static constexpr std::uint32_t kAll = (1U << kQueens) - 1;

  bool is_full() const { return columns == kAll; }

  /// Calls `visit(board)` for each place that the next queen can take.
  template <class Visit>
  void for_each_move(Visit visit) const {
    for (std::uint32_t free = kAll & ~(columns | left | right); free != 0; free &= free - 1) {
      const std::uint32_t square = free & -free;
      visit(Board{columns | square, (left | square) << 1, (right | square) >> 1});
    }
  }

  std::uint32_t columns = 0;
  std::uint32_t left = 0;
  std::uint32_t right = 0;
};

// Out of line, so that all runtimes run the same code.
[[gnu::noinline]] inline void sort_leaf(std::span<int> part) { std::ranges::sort(part); }
[[gnu::noinline]] inline void merge_halves(std::span<const int> in, std::span<int> out) {
  std::ranges::merge(in.first(in.size() / 2), in.subspan(in.size() / 2), out.begin());
}

/// One runtime's way to run the two searches. Each function returns the result.
struct Recursions {
  const char* name;
  std::function<int()> fibonacci;
  std::function<int()> queens;
};

Recursions taskflow_runtime_recursions(std::size_t threads);
Recursions taskflow_group_recursions(std::size_t threads);
Recursions tbb_recursions(std::size_t threads);

/// Leaves the sorted numbers in its second span. Both start with the same numbers.
std::function<void(std::span<int>, std::span<int>)> tbb_merge_sort(std::size_t threads);

}  // namespace tideline::benchmarks
