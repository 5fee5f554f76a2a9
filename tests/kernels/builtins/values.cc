#include "tests/kernels/builtins/values.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <random>

#include <tideline/half.h>

namespace tideline::test {
namespace {

constexpr std::size_t kEdges = 36;
constexpr std::size_t kOperands = 3;

struct RealFormat {
  int digits;
  int most_exponent;
};

RealFormat format_of(const Scalar& type) {
  return type.bytes == 2   ? RealFormat{11, 15}
         : type.bytes == 4 ? RealFormat{24, 127}
                           : RealFormat{53, 1023};
}

template <class T>
std::uint64_t bits_of(T value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(value));
  return bits;
}

template <class T>
T from_bits(std::uint64_t bits) {
  T value;
  std::memcpy(static_cast<void*>(&value), &bits, sizeof(value));
  return value;
}

std::uint64_t encode_real(const Scalar& type, double value) {
  if (type.bytes == 8) return bits_of(value);
  const auto single = static_cast<float>(value);
  return type.bytes == 4 ? bits_of(single) : bits_of(half(single));
}

/// The edge value of that number. An odd number has the negative of the one before it.
std::uint64_t edge_value(const Scalar& type, std::size_t number) {
  const bool is_negative = number % 2 != 0;
  if (!type.is_real()) {
    const std::uint64_t top = std::uint64_t{1} << (8 * type.bytes - 1);
    const std::uint64_t edges[kEdges / 2] = {0,
                                             1,
                                             2,
                                             3,
                                             7,
                                             31,
                                             127,
                                             128,
                                             255,
                                             256,
                                             32768,
                                             65519,
                                             (1 << 24) + 1,
                                             1ULL << 31,
                                             (1ULL << 53) + 1,
                                             top / 2,
                                             top - 1,
                                             top};
    return is_negative ? -edges[number / 2] : edges[number / 2];
  }
  const auto [digits, most] = format_of(type);
  const double epsilon = std::ldexp(1.0, 1 - digits), least = std::ldexp(1.0, 1 - most);
  const double edges[kEdges / 2] = {0,        least * epsilon,
                                    least,    0.5 - epsilon / 4,
                                    0.5,      1 - epsilon / 2,
                                    1,        1.5,
                                    2,        2.5,
                                    3,        std::numbers::pi,
                                    127.5,    0x1p31,
                                    0x1p63,   std::ldexp(2 - epsilon, most),
                                    INFINITY, NAN};
  return encode_real(type, is_negative ? -edges[number / 2] : edges[number / 2]);
}

std::uint64_t random_value(const Scalar& type, Domain domain, std::mt19937_64& random) {
  const double fraction = std::uniform_real_distribution<double>(-1, 1)(random);
  if (domain == Domain::kSmall) {
    if (type.is_real()) return encode_real(type, 4 * fraction);
    return static_cast<std::int64_t>(
        100 * (type.kind == Scalar::Kind::kSigned ? fraction : std::fabs(fraction)));
  }
  const std::uint64_t bits = random();
  const auto shift = static_cast<int>(random() % (8 * type.bytes));
  if (!type.is_real()) return from_bits<std::int64_t>(bits) >> (64 - 8 * type.bytes + shift);
  if (bits % 4 != 0) return encode_real(type, std::ldexp(fraction, shift % 14 - 4));
  // Random bits would also make signalling NaNs, which OpenCL C need not support.
  const int most = format_of(type).most_exponent;
  return encode_real(type,
                     std::ldexp(fraction, static_cast<int>(bits / 4 % (2 * most + 8)) - most - 6));
}

}  // namespace

const Scalar& scalar(std::size_t bytes, Scalar::Kind kind) {
  return *std::ranges::find_if(
      kScalars, [&](const Scalar& type) { return type.bytes == bytes && type.kind == kind; });
}

std::size_t offset_of_operand(const Scalar& type, Domain domain, std::size_t operand) {
  const std::size_t index = std::ranges::find(kScalars, type) - kScalars.begin();
  return ((2 * index + static_cast<std::size_t>(domain)) * kOperands + operand) * kArrayBytes;
}

std::vector<std::byte> make_operands(unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<std::byte> bytes(2 * kScalars.size() * kOperands * kArrayBytes);
  for (const Scalar& type : kScalars) {
    for (const Domain domain : {Domain::kAll, Domain::kSmall}) {
      for (std::size_t i = 0; i < kElements; ++i) {
        const std::size_t edges[kOperands] = {i % kEdges, i / kEdges, random() % kEdges};
        for (std::size_t operand = 0; operand < kOperands; ++operand) {
          const std::uint64_t bits = domain == Domain::kAll && i < kEdges * kEdges
                                         ? edge_value(type, edges[operand])
                                         : random_value(type, domain, random);
          std::memcpy(&bytes[offset_of_operand(type, domain, operand) + i * type.bytes], &bits,
                      type.bytes);
        }
      }
    }
  }
  return bytes;
}

long double element_of(const std::byte* array, const Scalar& type, std::size_t index) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, array + index * type.bytes, type.bytes);
  if (type.kind == Scalar::Kind::kUnsigned) return bits;
  if (type.kind == Scalar::Kind::kSigned) {
    const std::size_t unused = 64 - 8 * type.bytes;
    return from_bits<std::int64_t>(bits << unused) >> unused;
  }
  if (type.bytes == 8) return from_bits<double>(bits);
  return type.bytes == 4 ? from_bits<float>(bits) : static_cast<float>(from_bits<half>(bits));
}

long double unit_in_last_place(const Scalar& type, long double value) {
  const auto [digits, most] = format_of(type);
  return std::ldexp(1.0L, std::max(std::ilogb(value), 1 - most) + 1 - digits);
}

long double overflow_of(const Scalar& type) {
  return std::ldexp(2.0L, format_of(type).most_exponent);
}

}  // namespace tideline::test
