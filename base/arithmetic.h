#pragma once

#include <atomic>
#include <cstddef>
#include <optional>

namespace tideline {

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) {
  return value / unit + (value % unit != 0 ? 1 : 0);
}

constexpr std::size_t round_up(std::size_t value, std::size_t unit) {
  return divide_up(value, unit) * unit;
}

/// `a * b + c`, or nothing if that overflows.
constexpr std::optional<std::size_t> checked_multiply_add(std::size_t a, std::size_t b,
                                                          std::size_t c = 0) {
  std::size_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
    return std::nullopt;
  }
  return result;
}

/// Raises `target` to at least `value`, with sequential consistency, and returns its previous
/// value.
template <class T>
T fetch_max(std::atomic<T>& target, T value) noexcept {
  T previous = target.load();
  while (previous < value && !target.compare_exchange_weak(previous, value)) {
  }
  return previous;
}

}  // namespace tideline
