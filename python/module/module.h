#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <tideline/tideline.h>

#include "python/core/array.h"
#include "python/core/errors.h"

/// The extension module `tideline._core`. Each source defines the classes of one topic. The type
/// stubs are generated from those definitions.
namespace tideline::python {

using namespace nb::literals;

/// In this order, so that a default argument's class exists when it is needed.
void define_devices(nb::module_& module);
void define_signals(nb::module_& module);
void define_kernels(nb::module_& module);
void define_buffers(nb::module_& module);
void define_accesses(nb::module_& module);
void define_tasks(nb::module_& module);
void define_graphs(nb::module_& module);
void define_traces(nb::module_& module);
void define_runtime(nb::module_& module);

template <std::size_t N>
struct Annotation {
  constexpr Annotation(const char (&annotation)[N]) { std::copy_n(annotation, N, text); }
  char text[N];
};

/// Any Python object, which signatures and stubs show as `kType`. The function checks it.
template <Annotation kType>
struct As : nb::object {
  // NOLINTBEGIN(readability-identifier-naming): nanobind's names.
  static constexpr auto Name = nb::detail::const_name(kType.text);
  static bool check_(nb::handle) { return true; }
  // NOLINTEND(readability-identifier-naming)

  using nb::object::object;
  As(nb::object object) : nb::object(std::move(object)) {}
};

using Anything = As<"object">;
using Count = As<"typing.SupportsIndex">;
using CountOrParam = As<"typing.SupportsIndex | Param">;
using DType = As<"numpy.typing.DTypeLike">;
using NumPyArray = As<"numpy.typing.NDArray[typing.Any]">;
using ShapeLike = As<"typing.SupportsIndex | collections.abc.Sequence[typing.SupportsIndex]">;
using Value = As<"complex | numpy.generic">;

template <class T>
using Self = nb::pointer_and_handle<T>;

/// One of the named tuples of `tideline._records`.
nb::object record(const char* type,
                  std::initializer_list<std::pair<const char*, nb::object>> fields);

/// A list of `convert(element)`.
template <class Range, class Convert>
nb::object list_of(const Range& range, Convert convert) {
  nb::list list;
  for (const auto& element : range) list.append(convert(element));
  return list;
}

/// Python gives every duration in seconds.
nb::object seconds(std::chrono::duration<double> time);

/// Throws if `time` is negative or not a number.
template <class Duration>
Duration to_duration(double time, const char* place) {
  if (!(time >= 0))
    refuse(std::string(place) + " cannot be " + str_of(nb::float_(time)) + " seconds");
  constexpr double kLongest = 1e9;
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(time, kLongest)));
}

/// Calls `wait` without the GIL until it returns true, the timeout passes, or Ctrl-C is pressed.
bool wait_for(const std::function<bool(Deadline)>& wait, std::optional<double> timeout);

/// `__await__` of the coroutine `function(argument)` of `tideline._asyncio`.
nb::object awaiter(const char* function, nb::handle argument);

/// A `Device`, or None for null.
nb::object device_or_none(const Ref<Session>& session, const DeviceContext* device);

struct Signal {
  std::shared_ptr<TimelineSignal> signal;
};

struct TaskHandle {
  Ref<Session> session;
  Task task;
};

/// A `Graph` or a `Plan`. The last handle of either may free memory and wait for the driver.
template <class T>
struct Recorded {
  Recorded(Ref<Session> owner, T value) : session(std::move(owner)), handle(std::move(value)) {}
  Recorded(Recorded&&) = default;
  ~Recorded() {
    unlocked([&] { handle = {}; });
  }

  Ref<Session> session;
  T handle;
};

using GraphHandle = Recorded<Graph>;
using PlanHandle = Recorded<Plan>;

/// A `TaskBuilder` or a `NodeBuilder`.
template <class T>
struct Building {
  Ref<Session> session;
  T builder;
  nb::object graph = {};  ///< A `NodeBuilder` refers to its graph.
};

std::vector<Substitution> to_substitutions(const nb::args& bindings);

}  // namespace tideline::python
