#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "python/core/element_type.h"

namespace tideline::python {

/// Whether `value` is a `bool`, an `int`, a `float` or a `complex`, and not a NumPy scalar. Such a
/// number takes the type of the place that it is given for.
bool is_python_number(nb::handle value);

/// The bytes of one element.
class Scalar {
 public:
  /// A Python number as `type`, or nothing if it does not fit. The rule is that of `bind` in C++.
  static std::optional<Scalar> of_number(nb::handle number, const ElementType& type);
  /// Nothing unless `value` is a NumPy scalar.
  static std::optional<Scalar> of_numpy(nb::handle value);
  /// Takes a Python number that fits `type`, or a NumPy scalar of that type. Throws for anything
  /// else, naming `place`.
  static Scalar of(nb::handle value, const ElementType& type, const char* place);

  Scalar(const ElementType& type, const void* bytes)
      : type_(&type), bytes_(static_cast<const char*>(bytes), type.size) {}

  const ElementType& type() const { return *type_; }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }
  /// An integer as C++ converts it to `std::size_t`, and nothing for another type.
  std::optional<std::size_t> as_size() const;
  nb::object to_numpy() const;

 private:
  const ElementType* type_;
  std::string bytes_;  // A string, since it holds a number without allocating.
};

}  // namespace tideline::python
