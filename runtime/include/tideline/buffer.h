#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include <tideline/access.h>
#include <tideline/export.h>
#include <tideline/internals.h>
#include <tideline/param.h>
#include <tideline/queue.h>

namespace tideline {

namespace detail {

[[noreturn]] TIDELINE_API void refuse_slice(const View& whole, std::size_t offset,
                                            std::size_t count);

/// These two take sizes in elements, and throw if the result would not lie within `whole`.
TIDELINE_API View tile(const View& whole, std::size_t offset, std::size_t rows, std::size_t columns,
                       std::size_t stride);
TIDELINE_API View window(const View& whole, const Amount& offset, const Amount& count);

/// The same bytes as elements of another size. Throws unless they are whole elements, and aligned.
TIDELINE_API View reinterpret(const View& view, std::size_t element_size, std::size_t alignment);

TIDELINE_API void set_name(const View& view, std::string_view name);

template <class T>
constexpr ElementKind kElementKindOf =
    std::is_same_v<T, std::byte> || std::is_same_v<T, char> || std::is_same_v<T, unsigned char>
        ? ElementKind::kByte
        : static_cast<ElementKind>(KernelArgument::kNumberOf<T>);

}  // namespace detail

/// What a task gets for a `Tile`: rows of contiguous elements. The stride is in elements, and on a
/// device it need not be the tile's own.
template <class T>
class TileSpan {
 public:
  TileSpan() = default;
  TileSpan(T* data, std::size_t rows, std::size_t columns, std::size_t stride)
      : data_(data), rows_(rows), columns_(columns), stride_(stride) {}

  operator TileSpan<const T>() const { return {data_, rows_, columns_, stride_}; }

  T* data() const { return data_; }
  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  std::size_t stride() const { return stride_; }
  std::span<T> row(std::size_t row) const { return {data_ + row * stride_, columns_}; }
  T& operator()(std::size_t row, std::size_t column) const { return data_[row * stride_ + column]; }

 private:
  T* data_ = nullptr;
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::size_t stride_ = 0;
};

/// A 2-D view of a buffer, whose rows are contiguous. Two tiles conflict only if they share
/// elements. A `call` receives a tile as a `TileSpan`, and a kernel as a pointer and a stride.
template <class T>
class Tile {
 public:
  using value_type = T;
  template <class Element>
  using Span = TileSpan<Element>;

  Tile() = default;

  std::size_t rows() const { return view_.region.rows; }
  std::size_t columns() const { return view_.region.width / sizeof(T); }
  std::size_t stride() const { return view_.region.pitch / sizeof(T); }
  std::size_t size() const { return rows() * columns(); }

  /// The same bytes as a tile of `U`.
  template <class U>
  Tile<U> as() const {
    return detail::Internals::make<Tile<U>>(detail::reinterpret(view_, sizeof(U), alignof(U)));
  }

 private:
  friend detail::Internals;

  explicit Tile(detail::View view) : view_(std::move(view)) {}

  detail::View view_{.region = {.rows = 0}, .element_size = sizeof(T), .is_tile = true};
};

/// A shared handle to an array, or to a slice of one. Tasks read and write the array, and Tideline
/// moves it to the devices where they run. The handle is cheap to copy. The memory is freed once no
/// handle is left and all tasks that use it have ended.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                "a buffer's elements are moved between devices as bytes");

 public:
  using value_type = T;
  template <class Element>
  using Span = std::span<Element>;

  Buffer() = default;

  std::size_t size() const { return view_.region.width / sizeof(T); }
  bool empty() const { return size() == 0; }

  /// Names the whole buffer, also through a slice, and returns this view. Errors, `explain()` and
  /// the transfers in a trace use the name.
  Buffer named(std::string_view name) const {
    detail::set_name(view_, name);
    return *this;
  }

  /// A view of `count` elements from `offset`. Throws if they are out of range.
  [[gnu::always_inline]] Buffer slice(std::size_t offset, std::size_t count) const {
    if (view_.window || offset > size() || count > size() - offset) [[unlikely]]
      detail::refuse_slice(view_, offset, count);
    const std::size_t bytes = count * sizeof(T);
    return Buffer(
        {view_.buffer, {view_.region.offset + offset * sizeof(T), bytes, 1, bytes}, sizeof(T)});
  }

  /// A slice whose offset and count may be parameters, so that each run of a plan chooses them.
  /// Within the graph, tasks are ordered by the largest range that the window may cover, which is
  /// also its `size()`. Bound the parameters to keep that range small.
  Buffer window(const Size& offset, const Size& count) const {
    return Buffer(detail::window(view_, offset, count));
  }

  /// A view of `rows` rows of `columns` elements. The first row starts at `offset`, and each next
  /// row `stride` elements later.
  Tile<T> tile(std::size_t offset, std::size_t rows, std::size_t columns,
               std::size_t stride) const {
    return detail::Internals::make<Tile<T>>(detail::tile(view_, offset, rows, columns, stride));
  }

  /// The same bytes as a view of `U`.
  template <class U>
  Buffer<U> as() const {
    return detail::Internals::make<Buffer<U>>(detail::reinterpret(view_, sizeof(U), alignof(U)));
  }

 private:
  friend detail::Internals;

  explicit Buffer(detail::View view) : view_(std::move(view)) {}

  detail::View view_{.element_size = sizeof(T)};
};

/// A `Buffer` or a `Tile`.
template <class V>
concept BufferView = std::same_as<V, Buffer<typename V::value_type>> ||
                     std::same_as<V, Tile<typename V::value_type>>;

/// An `Access` that also carries the type, `Span`, in which a `call` receives the view.
template <class Span>
struct TypedAccess : Access {};

/// Declares that the task only reads `view`. Copies of the data on other devices stay valid.
template <BufferView V>
TypedAccess<typename V::template Span<const typename V::value_type>> read(V view) {
  return {{detail::Internals::view(std::move(view)), AccessMode::kRead,
           detail::kElementKindOf<typename V::value_type>}};
}

/// Asks for a copy of a view.
struct Snapshot {};
inline constexpr Snapshot snapshot;  // NOLINT(readability-identifier-naming): as std::nullopt.

/// Declares that the task reads a copy of `view`, taken at the task's turn. Later writers of `view`
/// wait only for the copying.
template <BufferView V>
auto read(V view, Snapshot) {
  auto access = read(std::move(view));
  access.view.is_snapshot = true;
  return access;
}

/// Declares that the task writes to `view`, and does not read the old contents. Elements that it
/// does not write keep their values, or are zeros if the task that last wrote them failed.
template <BufferView V>
TypedAccess<typename V::template Span<typename V::value_type>> write(V view) {
  return {{detail::Internals::view(std::move(view)), AccessMode::kWrite,
           detail::kElementKindOf<typename V::value_type>}};
}

/// The caller's promise that a task overwrites all of a view.
struct Discard {};
inline constexpr Discard discard;  // NOLINT(readability-identifier-naming): as std::nullopt.

/// Declares that the task overwrites all of `view`, so the old contents need no transfer.
template <BufferView V>
TypedAccess<typename V::template Span<typename V::value_type>> write(V view, Discard) {
  return {{detail::Internals::view(std::move(view)), AccessMode::kDiscard,
           detail::kElementKindOf<typename V::value_type>}};
}

template <BufferView V>
TypedAccess<typename V::template Span<typename V::value_type>> read_write(V view) {
  return {{detail::Internals::view(std::move(view)), AccessMode::kReadWrite,
           detail::kElementKindOf<typename V::value_type>}};
}

/// Replaces `buffer`, and each view of it, with `other` for one run. The sizes must be equal.
template <class T>
Substitution bind(const Buffer<T>& buffer, const Buffer<T>& other) {
  return {.from = detail::Internals::view(buffer), .to = detail::Internals::view(other)};
}

}  // namespace tideline
