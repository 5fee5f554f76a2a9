#pragma once

#include <cstddef>

namespace tideline {

struct Dim3 {
  std::size_t x = 1;
  std::size_t y = 1;
  std::size_t z = 1;

  constexpr std::size_t count() const { return x * y * z; }
  friend bool operator==(const Dim3&, const Dim3&) = default;
};

/// The shape of a launch, as in `{.groups = {64}, .group_size = {256}}`. With no groups in some
/// dimension, the launch does nothing and keeps its place in the order.
struct Grid {
  Dim3 groups = {};
  /// If left out: what the kernel requires, or else 64 x 1 x 1.
  Dim3 group_size = {0, 0, 0};
  /// The size of CUDA's dynamic shared memory, or of a kernel's only `local` pointer parameter if
  /// the launch has no `local` argument.
  std::size_t local_bytes = 0;
};

/// The argument for a `local` pointer parameter: the result of `local`.
struct LocalMemory {
  std::size_t bytes = 0;
};

/// Local memory for `count` elements in each group.
template <class T>
constexpr LocalMemory local(std::size_t count) {
  constexpr std::size_t kMost = ~std::size_t{0};
  return {count > kMost / sizeof(T) ? kMost : count * sizeof(T)};
}

}  // namespace tideline
