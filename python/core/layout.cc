#include "python/core/layout.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "python/core/errors.h"
#include "python/core/parameter.h"

namespace tideline::python {
namespace {

std::size_t product(std::span<const std::size_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), std::size_t{1}, std::multiplies());
}

/// The one stride at which the axes from `begin` to `end` visit their elements, if they have one.
/// It is `any` for a single element.
std::optional<std::int64_t> common_stride(const Shape& shape, const Strides& strides,
                                          std::size_t begin, std::size_t end, std::int64_t any) {
  std::optional<std::int64_t> stride;
  std::int64_t count = 1;
  for (std::size_t axis = end; axis-- > begin;) {
    if (shape[axis] == 1) continue;
    if (!stride) stride = strides[axis];
    if (strides[axis] != *stride * count) return std::nullopt;
    count *= static_cast<std::int64_t>(shape[axis]);
  }
  return stride.value_or(any);
}

}  // namespace

std::size_t Layout::rows() const { return product(std::span(shape).first(row_axes)); }

std::size_t Layout::columns() const { return product(std::span(shape).subspan(row_axes)); }

Strides Layout::strides(std::size_t row_stride) const {
  Strides strides(shape.size());
  std::size_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (axis + 1 == row_axes) stride = row_stride;
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= shape[axis];
  }
  return strides;
}

std::size_t StridedLayout::extent() const {
  return layout.size() == 0 ? 0 : (layout.rows() - 1) * row_stride + layout.columns();
}

std::optional<StridedLayout> find_layout(const ElementType& type, const Shape& shape,
                                         const Strides& strides, std::size_t row_axes) {
  const auto with = [&](std::size_t axes) -> std::optional<StridedLayout> {
    Layout layout{&type, shape, axes};
    const std::size_t columns = layout.columns();
    if (layout.size() == 0) return StridedLayout{std::move(layout), columns};
    const auto width = static_cast<std::int64_t>(columns);
    // A single row keeps the stride of its array, as a tile in C++ does.
    const std::int64_t any = axes != 0 ? std::max(strides[axes - 1], width) : width;
    const std::int64_t stride = common_stride(shape, strides, 0, axes, any).value_or(0);
    if (stride < width || common_stride(shape, strides, axes, shape.size(), 1) != 1)
      return std::nullopt;
    return StridedLayout{std::move(layout), static_cast<std::size_t>(stride)};
  };
  std::optional<StridedLayout> found = with(row_axes);
  for (std::size_t axes = 0; !found && axes <= shape.size(); ++axes) found = with(axes);
  return found;
}

Shape to_shape(nb::handle shape, std::optional<std::size_t> size) {
  const bool is_sequence = PyTuple_Check(shape.ptr()) || PyList_Check(shape.ptr());
  Shape extents;
  std::optional<std::size_t> free_axis;
  std::size_t count = 1;  // It leaves out zeros, so that no product of extents can overflow.
  for (const nb::handle extent : is_sequence ? nb::tuple(shape) : nb::make_tuple(shape)) {
    const bool is_free = size && !free_axis && extent.equal(nb::int_(-1));
    if (is_free) free_axis = extents.size();
    extents.push_back(is_free ? 1 : to_count(extent, "an extent of a shape"));
    if (__builtin_mul_overflow(count, std::max<std::size_t>(extents.back(), 1), &count))
      refuse("the shape " + repr_of(shape) + " is larger than any memory");
  }
  if (!size) return extents;
  if (free_axis) extents[*free_axis] = *size / count;
  if (product(extents) != *size)
    refuse(std::to_string(*size) + " elements cannot have the shape " + repr_of(shape));
  return extents;
}

}  // namespace tideline::python
