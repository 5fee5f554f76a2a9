#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace tideline {

class NativeContext;

namespace scheduler {
class BufferState;
}

/// What a task does with a view. `kDiscard` is that of `write(view, discard)`.
enum class AccessMode : std::uint8_t { kRead, kWrite, kReadWrite, kDiscard };

/// What the templates of the API hand to the library. Nothing here is for programs to name.
namespace detail {

/// Bytes of a buffer: `rows` stretches of `width`, each `pitch` after the one before.
struct Region {
  std::size_t offset = 0;
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t pitch = 0;

  std::size_t bytes() const { return width * rows; }
  bool empty() const { return width == 0 || rows == 0; }
  friend bool operator==(const Region&, const Region&) = default;
};

/// A parameter of graphs. Its address is its identity.
struct ParamInfo {
  std::vector<std::byte> value = {};    ///< For a run that binds none.
  std::optional<std::size_t> max = {};  ///< Of a bounded integer, which is never negative.
};
using ParamRef = std::shared_ptr<const ParamInfo>;

/// A size: that of an integer parameter if there is one, and else a constant.
struct Amount {
  std::size_t constant = 0;
  ParamRef param = nullptr;
  bool is_signed = false;  ///< The type of `param`.
};

/// Elements of `whole` that each run of a plan chooses.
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
};

/// Where a view is while its task runs, or the value of a parameter. Sizes are in bytes.
struct Binding {
  std::byte* data = nullptr;
  std::size_t pitch = 0;
  std::size_t width = 0;
  std::size_t rows = 1;
};

/// How to keep and call the body of a `call` or a `native` task.
struct ClosureType {
  bool is_native;
  std::size_t size;
  std::size_t alignment;
  void (*move_construct)(void* to, void* from);
  /// Gets a binding for each view and parameter among the arguments. `context` is null for a
  /// `call`.
  void (*invoke)(void* closure, const Binding* bindings, NativeContext* context);
  void (*destroy)(void* closure) noexcept;  ///< Null if there is nothing to do.
  /// It is recorded, and a call may change its function, as with a `mutable` lambda.
  bool is_stateful;
  /// For such a closure, the type of one run's copy, whose `move_construct` copies from the
  /// closure. Null if the function cannot be copied.
  const ClosureType* run_copy;
};

}  // namespace detail

/// A view and what a task does with it: the result of `read`, `write` and `read_write`.
struct Access {
  detail::View view = {};
  AccessMode mode = AccessMode::kRead;
};

/// What a run puts in the place of a buffer or a parameter: the result of `bind`.
struct Substitution {
  detail::View from = {};  ///< These two for a buffer,
  detail::View to = {};
  detail::ParamRef param = nullptr;  ///< and these for a parameter.
  detail::ParamRef value = nullptr;
};

}  // namespace tideline
