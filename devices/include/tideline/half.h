#pragma once

#include <bit>
#include <cstdint>

/// Element types of 16 bits. Each converts to and from `float`, and rounds to the nearest value, or
/// to the even one of two.
namespace tideline {

namespace detail {

/// Rounds the lowest `count` bits away.
constexpr std::uint32_t round_off(std::uint32_t bits, std::uint32_t count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

}  // namespace detail

// NOLINTBEGIN(readability-identifier-naming): they are spelled as arithmetic types are.

/// IEEE 754's binary16, which a kernel sees as `half`.
class half {
 public:
  half() = default;

  constexpr half(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fffffff;
    const std::uint32_t exponent = magnitude >> 23;
    std::uint32_t rounded = 0;
    if (magnitude > 0x7f800000) {
      rounded = 0x7e00;
    } else if (exponent > kBias + 30) {
      rounded = 0x7c00;
    } else if (exponent > kBias) {
      rounded = detail::round_off(magnitude - (kBias << 23), 13);
    } else if (exponent + 11 > kBias) {
      rounded = detail::round_off((magnitude & 0x7fffff) | 0x800000, kBias + 14 - exponent);
    }
    bits_ = static_cast<std::uint16_t>((bits >> 16 & 0x8000) | rounded);
  }

  constexpr operator float() const {
    const std::uint32_t magnitude = bits_ & 0x7fffu;
    const std::uint32_t bias = magnitude >= 0x7c00 ? 2 * kBias : kBias;
    const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24f
                                          : std::bit_cast<float>((magnitude << 13) + (bias << 23));
    return (bits_ & 0x8000) != 0 ? -value : value;
  }

 private:
  /// How much larger the bias of a float's exponent is.
  static constexpr std::uint32_t kBias = 127 - 15;

  std::uint16_t bits_;
};

/// The upper half of a `float`, which a kernel sees as `ushort`.
class bfloat16 {
 public:
  bfloat16() = default;

  constexpr bfloat16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    bits_ = static_cast<std::uint16_t>(is_nan ? bits >> 16 | 0x40 : detail::round_off(bits, 16));
  }

  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16); }

 private:
  std::uint16_t bits_;
};

// NOLINTEND(readability-identifier-naming)

}  // namespace tideline
