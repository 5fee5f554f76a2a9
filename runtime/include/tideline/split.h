#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include <tideline/access.h>
#include <tideline/buffer.h>

/// The accesses of a launch that is cut into chunks by `split`, and reductions.
namespace tideline {

/// Says what each chunk needs of a view: `part`, or the result of `halo` or `part_by`. A view
/// counts as equal rows, one for each work-item along the launch's last dimension.
struct Partition {
  detail::Division division;
};

/// A chunk needs its own rows.
// NOLINTNEXTLINE(readability-identifier-naming): as std::nullopt.
inline const Partition part{{.kind = detail::Division::Kind::kRows}};

/// A chunk reads its own rows, and `rows` more on each side as far as the view goes.
inline Partition halo(std::ptrdiff_t rows) {
  return {{.kind = detail::Division::Kind::kRows, .halo = rows}};
}

/// The chunk with the indices from `begin` to `end` along the last dimension needs the elements
/// `{offset, count}` that `elements(begin, end)` returns. The function is called only while the
/// task is submitted or recorded, and also for chunks that do not run.
template <std::invocable<std::size_t, std::size_t> Function>
Partition part_by(Function elements) {
  return {{.kind = detail::Division::Kind::kElements,
           .elements = std::make_shared<const detail::Division::Elements>(std::move(elements))}};
}

namespace detail {

template <class Span>
TypedAccess<Span> divided(TypedAccess<Span> access, Division division) {
  access.division = std::move(division);
  return access;
}

}  // namespace detail

template <BufferView V>
auto read(V view, const Partition& partition) {
  return detail::divided(tideline::read(std::move(view)), partition.division);
}

template <BufferView V>
auto write(V view, const Partition& partition) {
  return detail::divided(tideline::write(std::move(view)), partition.division);
}

template <BufferView V>
auto write(V view, const Partition& partition, Discard) {
  return detail::divided(tideline::write(std::move(view), discard), partition.division);
}

template <BufferView V>
auto read_write(V view, const Partition& partition) {
  return detail::divided(tideline::read_write(std::move(view)), partition.division);
}

/// Declares that the task contributes to `view`. The task gets memory of the same shape that starts
/// as the identity of `reduction`, and accumulates into it. That partial result is then folded into
/// `view`, in the order of submission. Tasks that reduce into the same bytes run side by side.
template <BufferView V>
auto reduce(V view, Reduction reduction = Reduction::kSum) {
  using T = typename V::value_type;
  using Number = detail::Division::Number;
  static_assert(std::is_arithmetic_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8,
                "a reduction is of integers, floats or doubles");
  return detail::divided(tideline::read_write(std::move(view)),
                         {.kind = detail::Division::Kind::kReduction,
                          .reduction = reduction,
                          .number = std::is_floating_point_v<T> ? Number::kFloat
                                    : std::is_signed_v<T>       ? Number::kSigned
                                                                : Number::kUnsigned});
}

}  // namespace tideline
