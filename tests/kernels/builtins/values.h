#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

/// The scalar types of OpenCL C, and the operands that the built-in functions are tried on.
namespace tideline::test {

struct Scalar {
  enum class Kind { kSigned, kUnsigned, kReal };

  std::string_view name;
  std::size_t bytes;
  Kind kind;

  bool is_real() const { return kind == Kind::kReal; }
  friend bool operator==(const Scalar&, const Scalar&) = default;
};

inline constexpr std::array<Scalar, 11> kScalars = {{{"char", 1, Scalar::Kind::kSigned},
                                                     {"uchar", 1, Scalar::Kind::kUnsigned},
                                                     {"short", 2, Scalar::Kind::kSigned},
                                                     {"ushort", 2, Scalar::Kind::kUnsigned},
                                                     {"int", 4, Scalar::Kind::kSigned},
                                                     {"uint", 4, Scalar::Kind::kUnsigned},
                                                     {"long", 8, Scalar::Kind::kSigned},
                                                     {"ulong", 8, Scalar::Kind::kUnsigned},
                                                     {"half", 2, Scalar::Kind::kReal},
                                                     {"float", 4, Scalar::Kind::kReal},
                                                     {"double", 8, Scalar::Kind::kReal}}};

const Scalar& scalar(std::size_t bytes, Scalar::Kind kind);

/// The elements of each operand and of each result. Every width of a vector divides it.
inline constexpr std::size_t kElements = 2304;
/// The room for that many elements of any type.
inline constexpr std::size_t kArrayBytes = 8 * kElements;

enum class Domain {
  kAll,    ///< All pairs of edge values for the first two operands, and then random values.
  kSmall,  ///< Random values below 4 in magnitude, or below 100 for integers.
};

/// An array for each type, each domain and each of three operands.
std::vector<std::byte> make_operands(unsigned seed);
std::size_t offset_of_operand(const Scalar& type, Domain domain, std::size_t operand);

/// Exact for every type.
long double element_of(const std::byte* array, const Scalar& type, std::size_t index);

/// The distance from `value` to the next larger number of a floating-point type.
long double unit_in_last_place(const Scalar& type, long double value);

/// The least power of two that a floating-point type cannot hold.
long double overflow_of(const Scalar& type);

}  // namespace tideline::test
