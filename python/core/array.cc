#include "python/core/array.h"

#include <utility>

#include "python/core/errors.h"

namespace tideline::python {
namespace {

/// The elements of the slice `whole` that start at `offset`.
detail::View place(const detail::View& whole, std::size_t offset, const StridedLayout& elements) {
  const Layout& layout = elements.layout;
  if (layout.size() == 0) offset = 0;
  return layout.row_axes == 0
             ? detail::window(whole, {offset}, {layout.size()})
             : detail::tile(whole, offset, layout.rows(), layout.columns(), elements.row_stride);
}

/// Applies the items of an index to the axes of a layout, from the first.
class Selection {
 public:
  Selection(const Layout& whole, std::size_t row_stride)
      : whole_(whole), whole_strides_(whole.strides(row_stride)) {}

  void apply(const nb::tuple& items) {
    std::size_t indexed = 0, ellipses = 0;
    for (const nb::handle item : items) {
      ellipses += item.is(Py_Ellipsis) ? 1 : 0;
      indexed += item.is(Py_Ellipsis) || item.is_none() ? 0 : 1;
    }
    const std::size_t axes = whole_.shape.size();
    if (ellipses > 1) refuse_as("IndexingError", "an index can have only one ellipsis");
    if (indexed > axes) {
      refuse_as("IndexingError", std::to_string(indexed) + " indices are too many for " +
                                     std::to_string(axes) + " axes");
    }
    for (const nb::handle item : items) {
      if (item.is(Py_Ellipsis)) {
        keep_axes(axes - indexed);
      } else if (item.is_none()) {
        add_axis(1, 0);
      } else {
        PySlice_Check(item.ptr()) ? take_slice(item) : take_one(item);
      }
    }
    keep_axes(axes - axis_);
  }

  std::size_t offset() const { return static_cast<std::size_t>(offset_); }
  std::optional<StridedLayout> layout() const {
    return find_layout(*whole_.type, shape_, strides_, row_axes_);
  }

 private:
  Py_ssize_t extent() const { return static_cast<Py_ssize_t>(whole_.shape[axis_]); }

  void add_axis(Py_ssize_t extent, std::int64_t stride) {
    shape_.push_back(static_cast<std::size_t>(extent));
    strides_.push_back(stride);
  }

  /// Moves to the next axis of the whole. A cut after an axis that stays makes the result a tile
  /// whatever its bounds, so that the arguments of a kernel do not depend on sizes.
  std::int64_t next_axis(bool is_cut) {
    if (has_kept_axis_ && (is_cut || axis_ == whole_.row_axes)) row_axes_ = shape_.size();
    return whole_strides_[axis_++];
  }

  void keep_axes(std::size_t count) {
    for (; count != 0; --count) {
      const Py_ssize_t size = extent();
      add_axis(size, next_axis(/*is_cut=*/false));
      has_kept_axis_ = true;
    }
  }

  void take_slice(nb::handle slice) {
    Py_ssize_t start = 0, stop = 0, step = 0;
    if (PySlice_Unpack(slice.ptr(), &start, &stop, &step) != 0) {
      const nb::python_error cause;
      refuse_as("IndexingError", repr_of(slice) + " is no valid slice", cause.value());
    }
    const bool is_cut = !slice.attr("start").is_none() || stop != PY_SSIZE_T_MAX;
    const Py_ssize_t count = PySlice_AdjustIndices(extent(), &start, &stop, step);
    const std::int64_t stride = next_axis(is_cut);
    offset_ += start * stride;
    add_axis(count, count > 1 ? stride * step : stride);
    has_kept_axis_ = true;
  }

  void take_one(nb::handle item) {
    // To NumPy, a `bool` is a mask.
    const Py_ssize_t given = PyNumber_AsSsize_t(item.ptr(), nullptr);
    if (PyErr_Occurred() != nullptr || PyBool_Check(item.ptr())) {
      PyErr_Clear();
      refuse_as("IndexingError", "a view cannot be indexed with " + a_type_of(item) +
                                     ": only with integers, slices, ... and None");
    }
    const Py_ssize_t index = given < 0 ? given + extent() : given;
    if (index < 0 || index >= extent()) {
      refuse_as("IndexingError", "the index " + str_of(item) + " is out of range for axis " +
                                     std::to_string(axis_) + " of " + std::to_string(extent()));
    }
    offset_ += index * next_axis(/*is_cut=*/true);
  }

  const Layout& whole_;
  const Strides whole_strides_;
  std::size_t axis_ = 0;
  bool has_kept_axis_ = false;

  std::int64_t offset_ = 0;
  Shape shape_;
  Strides strides_;
  std::size_t row_axes_ = 0;
};

}  // namespace

Array::Array(Ref<Session> session, const Buffer<std::byte>& buffer, const StridedLayout& elements,
             bool is_wrapped)
    : session_(std::move(session)),
      view_(place(detail::reinterpret(detail::Internals::view(buffer), elements.layout.type->size,
                                      elements.layout.type->alignment),
                  0, elements)),
      layout_(elements.layout),
      is_wrapped_(is_wrapped) {
  view_.buffer = destroyed_unlocked(std::move(view_.buffer));
}

Array::Array(const Array& whole, detail::View view, Layout layout)
    : session_(whole.session_),
      view_(std::move(view)),
      layout_(std::move(layout)),
      is_wrapped_(whole.is_wrapped_) {}

std::size_t Array::checked_bytes(const Layout& layout) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(layout.size(), layout.type->size, &bytes))
    refuse("the shape " + repr_of(to_tuple(layout.shape)) + " is larger than any memory");
  return bytes;
}

void Array::check_is_slice(const char* action) const {
  if (view_.is_tile) refuse(std::string("cannot ") + action + " a tile, whose rows may have gaps");
}

Array Array::index(nb::handle key) const {
  const StridedLayout own{layout_, view_.region.pitch / type().size};
  Selection selection(layout_, own.row_stride);
  selection.apply(PyTuple_Check(key.ptr()) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key));
  std::optional<StridedLayout> part = selection.layout();
  if (!part) {
    refuse("no view can express the index " + repr_of(key) + " of the shape " +
           repr_of(to_tuple(layout_.shape)) + ": a view has contiguous rows at one rising stride");
  }
  detail::View whole = view_;
  const std::size_t bytes = own.extent() * type().size;
  whole.region = {view_.region.offset, bytes, 1, bytes};
  detail::View view = place(whole, selection.offset(), *part);
  return {*this, std::move(view), std::move(part->layout)};
}

Array Array::reshape(nb::handle shape) const {
  check_is_slice("reshape");
  if (view_.window) refuse("cannot reshape a window, whose size each run chooses");
  return {*this, view_, {layout_.type, to_shape(shape, layout_.size())}};
}

Array Array::reinterpret(const ElementType& to) const {
  detail::View view = detail::reinterpret(view_, to.size, to.alignment);
  Layout layout{&to, layout_.shape, layout_.row_axes};
  if (to.size != type().size) {
    // As in NumPy, the last axis changes. If that one counts rows, a new axis follows it.
    if (layout.row_axes == layout.shape.size()) layout.shape.push_back(1);
    const std::size_t bytes = layout.shape.back() * type().size;
    if (bytes % to.size != 0)
      refuse("a last axis of " + std::to_string(bytes) + " bytes is no whole number of " + to.name);
    layout.shape.back() = bytes / to.size;
  }
  return {*this, std::move(view), std::move(layout)};
}

Array Array::window(const Size& offset, const Size& count) const {
  check_is_slice("take a range of");
  const detail::View view = detail::window(view_, offset, count);
  return {*this, view, {layout_.type, Shape(1, view.region.width / type().size)}};
}

Array Array::tile(std::size_t offset, std::size_t rows, std::size_t columns,
                  std::size_t stride) const {
  check_is_slice("take a tile of");
  return {*this,
          detail::tile(view_, offset, rows, columns, stride),
          {layout_.type, {rows, columns}, 1}};
}

}  // namespace tideline::python
