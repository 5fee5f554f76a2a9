#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace tideline {

class NativeContext;

namespace scheduler {
class BufferState;
}

/// What a task does with a view. `kDiscard` is the mode of `write(view, discard)`.
enum class AccessMode : std::uint8_t { kRead, kWrite, kReadWrite, kDiscard };

/// How `reduce` combines values.
enum class Reduction : std::uint8_t { kSum, kProduct, kMin, kMax };

/// Types that the API's templates pass to the library. They are not part of the API.
namespace detail {

/// Some bytes of a buffer: `rows` rows of `width` bytes, each `pitch` bytes after the one before.
struct Region {
  std::size_t offset = 0;
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t pitch = 0;

  std::size_t bytes() const { return width * rows; }
  bool empty() const { return width == 0 || rows == 0; }
  friend bool operator==(const Region&, const Region&) = default;
};

/// A parameter of a graph, identified by its address.
struct ParamInfo {
  std::vector<std::byte> value = {};    ///< The default.
  std::optional<std::size_t> max = {};  ///< Set for a bounded integer, which is never negative.
};
using ParamRef = std::shared_ptr<const ParamInfo>;

/// A size: the value of the integer parameter `param`, or `constant` if that is null.
struct Amount {
  std::size_t constant = 0;
  ParamRef param = nullptr;
  bool is_signed = false;  ///< Whether the type of `param` is signed.
};

/// A range of elements within `whole`, which each run of a plan chooses.
struct Window {
  Region whole;
  Amount offset;
  Amount count;
};

/// A slice or a tile, with its type erased.
struct View {
  std::shared_ptr<scheduler::BufferState> buffer = nullptr;
  Region region = {};
  std::uint32_t element_size = 1;
  bool is_tile = false;
  std::shared_ptr<const Window> window = nullptr;  ///< If set, `region` is all that it may cover.
  bool is_snapshot = false;                        ///< The task reads a copy of the view.
};

/// What a view's elements are, for the check against a kernel's parameter.
enum class ElementKind : std::uint8_t {
  kUnknown,  ///< Anything of its size, such as a struct.
  kInteger,
  kFloat,
  kByte,  ///< It may stand for any type.
};

/// What each chunk of a launch gets of a view.
struct Division {
  enum class Kind : std::uint8_t {
    kWhole,
    kRows,       ///< Its own rows, and `halo` more on each side.
    kElements,   ///< The offset and the count that `elements` returns for its indices.
    kReduction,  ///< A partial result of its own. This is for any task.
  };
  using Elements = std::function<std::pair<std::size_t, std::size_t>(std::size_t, std::size_t)>;

  Kind kind = Kind::kWhole;
  Reduction reduction = Reduction::kSum;
  /// For a reduction: the elements' type, whose size is the view's `element_size`.
  enum class Number : std::uint8_t { kUnsigned, kSigned, kFloat } number = Number::kUnsigned;
  std::ptrdiff_t halo = 0;
  std::shared_ptr<const Elements> elements = nullptr;
};

/// Where a view is while its task runs, or the value of a parameter. Sizes are in bytes.
struct Binding {
  std::byte* data = nullptr;
  std::size_t pitch = 0;
  std::size_t width = 0;
  std::size_t rows = 1;
};

inline constexpr std::size_t kResultBytes = 24;

/// A type-erased description of how to store and call the closure of a `call` or `native` task.
struct ClosureType {
  bool is_native;
  std::size_t size;
  std::size_t alignment;
  void (*move_construct)(void* to, void* from);
  /// `bindings` has an entry for each view and parameter argument. `context` is null for a `call`.
  void (*invoke)(void* closure, const Binding* bindings, NativeContext* context);
  void (*destroy)(void* closure) noexcept;  ///< Null if there is nothing to do.
  /// Whether the closure is recorded and a call may change it, as with a `mutable` lambda.
  bool is_stateful;
  /// For a stateful closure: the type of one run's copy, whose `move_construct` copies the
  /// original. Null if the function cannot be copied.
  const ClosureType* run_copy;
  bool has_result = false;  ///< The task has `kResultBytes` for its function's value.
};

}  // namespace detail

/// A view and what a task does with it: the result of `read`, `write`, `read_write` and `reduce`.
struct Access {
  detail::View view = {};
  AccessMode mode = AccessMode::kRead;
  detail::ElementKind elements = detail::ElementKind::kUnknown;
  detail::Division division = {};
};

/// A replacement for a buffer or a parameter in one run: the result of `bind`.
struct Substitution {
  detail::View from = {};  ///< `from` and `to` are set for a buffer.
  detail::View to = {};
  detail::ParamRef param = nullptr;  ///< `param` and `value` are set for a parameter.
  detail::ParamRef value = nullptr;
};

}  // namespace tideline
