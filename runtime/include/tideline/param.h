#pragma once

#include <concepts>
#include <cstddef>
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

}  // namespace detail

/// A value that each run of a plan may replace, with `bind`. It can be an argument of a recorded
/// task, which gets a `T`. It is a cheap shared handle, made by `Graph::param`.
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

/// A number of things in a graph: a constant, or an integer `Param`.
class Size : public detail::Amount {
 public:
  Size(std::size_t value) : Amount{value} {}
  template <std::integral T>
  Size(const Param<T>& value) : Amount{0, detail::Internals::info(value)} {}
};

/// A `Grid` whose numbers of groups may be bounded `Param`s.
struct ParamGrid {
  struct Groups {
    Groups(Size along_x = 1, Size along_y = 1, Size along_z = 1)
        : x(std::move(along_x)), y(std::move(along_y)), z(std::move(along_z)) {}
    Groups(const Dim3& groups) : Groups(groups.x, groups.y, groups.z) {}

    Size x;
    Size y;
    Size z;
  };

  Groups groups = {};
  Dim3 group_size = Grid().group_size;
  std::size_t local_bytes = 0;
};

/// Gives a parameter a value for one run.
template <class T>
Substitution bind(const Param<T>& param, const std::type_identity_t<T>& value) {
  std::optional<std::size_t> amount;
  if constexpr (std::is_integral_v<T>) amount = static_cast<std::size_t>(value);
  return {.param = detail::Internals::info(param),
          .value = detail::make_param(&value, sizeof(T), amount)};
}

/// Lets a parameter of a graph follow one of the graph that contains it.
template <class T>
Substitution bind(const Param<T>& param, const Param<T>& outer) {
  return {.param = detail::Internals::info(param), .value = detail::Internals::info(outer)};
}

}  // namespace tideline
