#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <typeinfo>

namespace tideline::mpi::detail {

/// The type of a buffer's elements, in a form that travels between ranks as bytes. Numbers of one
/// kind and width are one type, and any other type is identified by its C++ name.
class ElementType {
 public:
  /// Raw bytes.
  ElementType() = default;
  explicit ElementType(const std::type_info& type);

  bool is_bytes() const { return *this == ElementType(); }
  bool matches(const ElementType& other) const {
    return *this == other || is_bytes() || other.is_bytes();
  }

  /// As in "float32" or "app::Particle". The middle of a long name is left out.
  std::string_view name() const { return name_.data(); }

  friend auto operator<=>(const ElementType&, const ElementType&) = default;

 private:
  std::size_t hash_ = 0;  // The hash of the whole name.
  std::array<char, 64> name_ = {"raw data"};
};

}  // namespace tideline::mpi::detail
