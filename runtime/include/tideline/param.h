#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <tideline/access.h>
#include <tideline/export.h>
#include <tideline/grid.h>
#include <tideline/internals.h>

namespace tideline {

namespace detail {

TIDELINE_API ParamRef make_param(const void* value, std::size_t size,
                                 std::optional<std::size_t> max);

/// Throws if `param` is null.
TIDELINE_API void check(const ParamRef& param);

[[noreturn]] TIDELINE_API void refuse_binding(long double value);

/// The underlying type of an enum, or else `T` itself.
template <class T>
using NumberOf = typename std::conditional_t<std::is_enum_v<T>, std::underlying_type<T>,
                                             std::type_identity<T>>::type;

/// Whether converting `value` to `To` keeps its value. As in C++'s rule for narrowing, a
/// floating-point number may be rounded to a shorter type, but not to zero or infinity.
template <class To, class From>
bool is_representable(From value) {
  using Limits = std::numeric_limits<To>;
  const auto exact = static_cast<long double>(value);  // Exact for all 64-bit integers.
  if (!std::isfinite(exact)) return std::is_floating_point_v<To>;
  if (exact < static_cast<long double>(Limits::lowest()) ||
      exact > static_cast<long double>(Limits::max()))
    return false;
  const auto converted = static_cast<long double>(static_cast<To>(value));
  if (std::is_floating_point_v<From> && std::is_floating_point_v<To>)
    return converted != 0 || exact == 0;
  return converted == exact;
}

}  // namespace detail

/// A parameter of a graph: a value that each run of a plan may replace with `bind`. A recorded task
/// that has it as an argument receives a `T`. It is a cheap shared handle, made by `Graph::param`.
template <class T>
class Param {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>,
                "a parameter is a value that is copied as bytes");

 public:
  using value_type = T;

  Param() = default;

 private:
  friend detail::Internals;

  explicit Param(detail::ParamRef info) : info_(std::move(info)) {}

  const detail::ParamRef& info() const {
    detail::check(info_);
    return info_;
  }

  detail::ParamRef info_;
};

template <class T>
concept Parameter = std::same_as<T, Param<typename T::value_type>>;

/// An offset or a count in a graph: a constant, or an integer `Param`.
class Size : public detail::Amount {
 public:
  Size(std::size_t value) : Amount{value} {}
  /// Lets braces take an `int`. A negative value becomes a count that nothing accepts.
  template <std::signed_integral T>
  Size(T value) : Amount{static_cast<std::size_t>(value)} {}
  template <std::integral T>
  Size(const Param<T>& value) : Amount{0, detail::Internals::info(value), std::is_signed_v<T>} {}
};

/// A `Grid` whose numbers of groups may be bounded `Param`s.
struct ParamGrid {
  struct Groups {
    Groups(Size along_x = 1) : x(std::move(along_x)) {}
    Groups(Size along_x, Size along_y)
        : x(std::move(along_x)), y(std::move(along_y)), dimensions(2) {}
    Groups(Size along_x, Size along_y, Size along_z)
        : x(std::move(along_x)), y(std::move(along_y)), z(std::move(along_z)), dimensions(3) {}
    Groups(const Dim3& groups) : x(groups.x), y(groups.y), z(groups.z) {}

    Size x;
    Size y = 1;
    Size z = 1;
    /// A range has at least this many dimensions, even where a count is 1.
    unsigned dimensions = 1;
  };

  Groups groups = {};
  Dim3 group_size = Grid().group_size;
  std::size_t local_bytes = 0;
};

/// In place of a `Grid`: how many work-items a launch has along each axis, as in `tl::Range{width,
/// height}`. Tideline chooses the groups, and runs no work-item outside of the range. In a graph,
/// each number may be a bounded `Param`.
struct Range : ParamGrid::Groups {
  using Groups::Groups;

  /// A 1-D range whose size is the one `std::uint32_t` in the view `count`, at the task's turn. The
  /// task reads that view, and fails if the size is above `most`.
  template <class Count>
    requires std::same_as<typename Count::value_type, std::uint32_t>
  static Range from(const Count& count, std::size_t most) {
    Range range(most);
    range.view_ = std::make_shared<const detail::View>(detail::Internals::view(count));
    return range;
  }

 private:
  friend detail::Internals;

  std::shared_ptr<const detail::View> view_;  // Null unless the range comes from `from`.
};

/// Gives a parameter a value for one run.
template <class T>
Substitution bind(const Param<T>& param, const std::type_identity_t<T>& value) {
  std::optional<std::size_t> amount;
  if constexpr (std::is_integral_v<T>) amount = static_cast<std::size_t>(value);
  return {.param = detail::Internals::info(param),
          .value = detail::make_param(&value, sizeof(T), amount)};
}

/// Converts a number of another type first. Throws if the parameter's type cannot hold it.
template <class T, class Number>
  requires(std::is_arithmetic_v<T> && std::is_arithmetic_v<detail::NumberOf<Number>> &&
           std::is_convertible_v<Number, T> && !std::is_same_v<Number, T>)
Substitution bind(const Param<T>& param, Number value) {
  const auto number = static_cast<detail::NumberOf<Number>>(value);
  if (!detail::is_representable<T>(number))
    detail::refuse_binding(static_cast<long double>(number));
  return tideline::bind(param, static_cast<T>(number));
}

/// Gives a parameter of a nested graph the value of `outer`, a parameter of the enclosing graph.
template <class T>
Substitution bind(const Param<T>& param, const Param<T>& outer) {
  return {.param = detail::Internals::info(param), .value = detail::Internals::info(outer)};
}

}  // namespace tideline
