#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "python/core/element_type.h"

namespace tideline::python {

using Shape = std::vector<std::size_t>;
using Strides = std::vector<std::int64_t>;

/// How the elements of an N-dimensional array lie in a slice or a tile, in C order.
struct Layout {
  const ElementType* type;
  Shape shape;
  /// How many leading axes count the rows of a tile. It is 0 for a slice.
  std::size_t row_axes = 0;

  std::size_t size() const { return rows() * columns(); }
  std::size_t rows() const;
  std::size_t columns() const;

  /// In elements, if the rows are `row_stride` elements apart.
  Strides strides(std::size_t row_stride) const;
};

/// A layout, and the stride of its rows in elements.
struct StridedLayout {
  /// How many elements there are from the first to the end of the last.
  std::size_t extent() const;

  Layout layout;
  std::size_t row_stride;
};

/// The layout of an array with these strides, in elements, or nothing if it is neither a slice nor
/// a tile. If the array can be a tile with `row_axes`, it is one, even if it has no gaps.
std::optional<StridedLayout> find_layout(const ElementType& type, const Shape& shape,
                                         const Strides& strides, std::size_t row_axes = 0);

/// Takes an integer or a sequence of them. If `size` is given, one extent may be -1.
Shape to_shape(nb::handle shape, std::optional<std::size_t> size = std::nullopt);

template <class Number>
nb::tuple to_tuple(const std::vector<Number>& numbers) {
  nb::list list;
  for (const Number number : numbers) list.append(number);
  return nb::tuple(list);
}

}  // namespace tideline::python
