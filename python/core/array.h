#pragma once

#include <cstddef>

#include <tideline/buffer.h>

#include "python/core/layout.h"
#include "python/core/session.h"

namespace tideline::python {

/// Python's `Buffer`: a slice or a tile, with a shape and a type. It is immutable, and keeps its
/// session. Only `view` and `bytes` may be used without the GIL.
class Array {
 public:
  /// The start of `buffer`, a new one of bytes, as `elements`.
  Array(Ref<Session> session, const Buffer<std::byte>& buffer, const StridedLayout& elements,
        bool is_wrapped = false);

  /// A new buffer, whose bytes `create(runtime, count)` makes.
  template <class Create>
  static Array create(const Ref<Session>& session, const ElementType& type, Shape shape,
                      Create create) {
    Layout layout{&type, std::move(shape)};
    const std::size_t bytes = checked_bytes(layout), size = layout.size();
    return {session,
            session->unlocked([&](Runtime& runtime) { return create(runtime, bytes); }),
            {std::move(layout), size}};
  }

  const Ref<Session>& session() const { return session_; }
  const detail::View& view() const { return view_; }
  const Layout& layout() const { return layout_; }
  const ElementType& type() const { return *layout_.type; }
  bool is_wrapped() const { return is_wrapped_; }

  /// The view as it is, for the templates of the API that ignore its type.
  Buffer<std::byte> bytes() const { return detail::Internals::make<Buffer<std::byte>>(view_); }

  /// NumPy's basic indexing.
  Array index(nb::handle key) const;
  Array reshape(nb::handle shape) const;
  Array reinterpret(const ElementType& to) const;

  /// These two count the elements of a slice in C order.
  Array window(const Size& offset, const Size& count) const;
  Array tile(std::size_t offset, std::size_t rows, std::size_t columns, std::size_t stride) const;

 private:
  Array(const Array& whole, detail::View view, Layout layout);

  static std::size_t checked_bytes(const Layout& layout);
  void check_is_slice(const char* action) const;

  Ref<Session> session_;
  detail::View view_;
  Layout layout_;
  bool is_wrapped_;
};

/// Python's `Access`.
struct ArrayAccess {
  Ref<Array> array;
  Access access;
};

}  // namespace tideline::python
