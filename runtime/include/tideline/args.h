#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <tideline/access.h>
#include <tideline/buffer.h>
#include <tideline/export.h>
#include <tideline/param.h>
#include <tideline/queue.h>

namespace tideline {

namespace detail {

/// One argument of a task, which it does not own: a view if `view` is set, a parameter if `param`
/// is, and else a value.
struct Argument {
  const View* view = nullptr;
  AccessMode mode = AccessMode::kRead;
  ElementKind elements = ElementKind::kUnknown;
  bool is_bare = false;  ///< The view came with no mode, and the kernel decides.
  const ParamRef* param = nullptr;
  KernelArgument value = {};           ///< Of a parameter, all but the bytes.
  const Division* division = nullptr;  ///< Null if each chunk gets the whole view.
};

inline Argument argument_of(const Access& access) {
  const bool is_whole = access.division.kind == Division::Kind::kWhole;
  return {.view = &access.view,
          .mode = access.mode,
          .elements = access.elements,
          .division = is_whole ? nullptr : &access.division};
}

template <class T>
Argument kernel_argument(const T& argument) {
  if constexpr (std::is_base_of_v<Access, T>) {
    return argument_of(argument);
  } else if constexpr (BufferView<T>) {
    return {&Internals::view(argument), AccessMode::kReadWrite,
            kElementKindOf<typename T::value_type>, true};
  } else if constexpr (Parameter<T>) {
    using Value = typename T::value_type;
    return {.param = &Internals::info(argument),
            .value = {.size = sizeof(Value), .number = KernelArgument::kNumberOf<Value>}};
  } else {
    static_assert(std::is_trivially_copyable_v<T>, "these arguments are copied as bytes");
    static_assert(!std::is_pointer_v<T>, "pass memory as a buffer, so that Tideline can move it");
    return {.value = KernelArgument::of(argument)};
  }
}

}  // namespace detail

/// A list of a task's arguments, for when their number or types are known only at run time. Pass it
/// as the only argument of `launch`, `call` or `native`. The function of a `call` or `native` task
/// then receives one `BoundArgs`.
class TIDELINE_API Args {
 public:
  /// Adds anything that `launch` takes as an argument. A value is copied.
  template <class T>
  Args& add(const T& argument) {
    return append(detail::kernel_argument(argument));
  }
  Args& add_bytes(const void* value, std::size_t size);

  std::size_t size() const { return entries_.size(); }

 private:
  friend detail::Internals;
  friend class BoundArgs;
  struct Entry {
    Access access = {};
    bool is_view = false;
    bool is_bare = false;
    detail::ParamRef param = nullptr;
    KernelArgument value = {};  // With no bytes:
    std::size_t offset = 0;     // those of a constant are here, within `values_`.
  };

  std::vector<detail::Argument> arguments() const;
  /// A copy without buffer handles, for a task to keep. A buffer counts towards the limit on
  /// pending work only once no handle to it is left.
  Args without_buffers() const;
  Args& append(const detail::Argument& argument);

  std::vector<Entry> entries_;
  std::vector<std::byte> values_;
};

/// The arguments that a running task receives for an `Args`. Each accessor throws if the argument
/// is of another kind or size, or if it is read-only and `T` is not const.
class TIDELINE_API BoundArgs {
 public:
  std::size_t size() const { return args_.size(); }

  template <class T>
  std::span<T> span(std::size_t index) const {
    const detail::Binding& place = view(index, sizeof(T), std::is_const_v<T>, false);
    return {reinterpret_cast<T*>(place.data), place.width / sizeof(T)};
  }

  template <class T>
  TileSpan<T> tile(std::size_t index) const {
    const detail::Binding& place = view(index, sizeof(T), std::is_const_v<T>, true);
    return {reinterpret_cast<T*>(place.data), place.rows, place.width / sizeof(T),
            place.pitch / sizeof(T)};
  }

  template <class T>
  T value(std::size_t index) const {
    T value;
    std::memcpy(&value, bytes(index, sizeof(T)), sizeof(T));
    return value;
  }

 private:
  friend detail::Internals;

  BoundArgs(const Args& args, const detail::Binding* bindings);

  const Args::Entry& entry(std::size_t index) const;
  const detail::Binding& view(std::size_t index, std::size_t element_size, bool is_const,
                              bool is_tile) const;
  const std::byte* bytes(std::size_t index, std::size_t size) const;

  const Args& args_;
  std::vector<const detail::Binding*> bindings_;  // By argument; null for a constant.
};

}  // namespace tideline
